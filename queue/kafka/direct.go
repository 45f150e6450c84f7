package kafka

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/journal"
)

// parse makes a job or a fault of each record that a producer wrote.
func (in *inbox) parse(records []broker.Record) []journal.Direct {
	parsed := make([]journal.Direct, len(records))
	for i, record := range records {
		parsed[i].Offset = record.Offset
		e := &parsed[i].Entry
		if record.Appended != 0 {
			e.At = time.UnixMilli(record.Appended)
		}
		var err error
		if e.Job, err = directJob(record, in.raw); err != nil {
			e.Job, e.Fault = queue.Job{Body: record.Value[:min(len(record.Value), MaxJobBytes)]}, err.Error()
		}
	}
	return parsed
}

func directJob(record broker.Record, raw bool) (job queue.Job, err error) {
	switch {
	case record.Damage != nil:
		return job, record.Damage
	case raw:
		job = queue.Job{Key: rawKey(record.Key), Body: record.Value}
		if jsontext.Value(record.Value).IsValid() {
			job.BodyKind = queue.BodyJSON
		}
		err = job.Validate()
	default:
		job, err = queue.ParseJob(record.Value)
	}
	if len(job.Body) > MaxJobBytes || err != nil && len(record.Value) > MaxJobBytes {
		return job, fmt.Errorf("the record has %d bytes, and only the first %d are kept: no job may be larger", len(record.Value), MaxJobBytes)
	}
	return job, err
}

// rawKey spells a record's key as a job's. Kafka's keys are any bytes, and are often numbers or Avro.
func rawKey(key []byte) string {
	switch job := (queue.Job{Key: string(key)}); {
	case job.Validate() == nil:
		return job.Key
	case hex.EncodedLen(len(key)) <= queue.MaxKeyBytes:
		return hex.EncodeToString(key)
	}
	return fmt.Sprintf("%x", sha256.Sum256(key))
}
