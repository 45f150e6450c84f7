package broker

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"time"

	"github.com/segmentio/kafka-go/protocol"
)

// The layout of a record batch, version 2.
const (
	batchVersion   = 2
	lengthEnd      = 12 // the base offset and the length come first
	versionAt      = 16
	checksumAt     = 17
	attributesAt   = 21
	headerSize     = 61
	logAppendTime  = 1 << 3
	maxBatchBytes  = 64 << 20 // once it is uncompressed
	recordOverhead = 32
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Record is a Kafka record. Only Key and Value are written.
type Record struct {
	Key, Value []byte
	Offset     int64
	// Appended is the broker's time, in Unix milliseconds. It is zero if the topic keeps producers' times.
	Appended int64
	// Damage, unless nil, says why a whole batch cannot be read. Value is then that batch.
	Damage error
}

// encodeBatch returns a batch that is not compressed, after its size.
func encodeBatch(records []Record, now time.Time) []byte {
	size := 4 + headerSize
	for _, r := range records {
		size += len(r.Key) + len(r.Value) + recordOverhead
	}
	be := binary.BigEndian
	out := make([]byte, 4+attributesAt+2, size)
	out = be.AppendUint32(out, uint32(len(records)-1))
	out = be.AppendUint64(be.AppendUint64(out, uint64(now.UnixMilli())), uint64(now.UnixMilli()))
	out = append(out, bytes.Repeat([]byte{0xff}, 8+2+4)...) // no producer id, epoch or sequence
	out = be.AppendUint32(out, uint32(len(records)))
	var head []byte
	for i, r := range records {
		head = binary.AppendVarint(append(head[:0], 0, 0), int64(i)) // no attributes and no time delta
		head = appendLength(append(appendLength(head, r.Key), r.Key...), r.Value)
		out = binary.AppendVarint(out, int64(len(head)+len(r.Value)+1))
		out = append(append(append(out, head...), r.Value...), 0) // no headers
	}
	batch := out[4:]
	be.PutUint32(out, uint32(len(batch)))
	be.PutUint32(batch[8:], uint32(len(batch)-lengthEnd))
	batch[versionAt] = batchVersion
	be.PutUint32(batch[checksumAt:], crc32.Checksum(batch[attributesAt:], castagnoli))
	return out
}

func appendLength(to, data []byte) []byte {
	if data == nil {
		return binary.AppendVarint(to, -1)
	}
	return binary.AppendVarint(to, int64(len(data)))
}

// Records returns the committed records of a run, and the offset to read from next. Transaction
// markers and compaction leave gaps, so that may be well past the last of them. It stops early
// once it has uncompressed a great deal.
func (r *Run) Records() (records []Record, next int64) {
	next = r.From.Offset
	aborted := slices.Clone(r.aborted)
	for rest, unpacked := r.batches, 0; len(rest) > versionAt && unpacked < maxBatchBytes/8; {
		size := lengthEnd + int(binary.BigEndian.Uint32(rest[8:]))
		if size <= versionAt || size > len(rest) {
			break // the broker cuts the last batch short
		}
		b := parseBatch(rest[:size])
		rest = rest[size:]
		isAborted := func(t transaction) bool { return t.producer == b.producer && t.first <= b.last }
		switch {
		case b.attributes.Control(): // ends its producer's transaction
			aborted = slices.DeleteFunc(aborted, isAborted)
		case b.attributes.Transactional() && slices.ContainsFunc(aborted, isAborted):
		default:
			for _, record := range b.records() {
				if record.Offset >= next {
					records = append(records, record)
					unpacked += len(record.Key) + len(record.Value) + recordOverhead
				}
			}
		}
		next = max(next, b.last+1)
	}
	return records, next
}

type batch struct {
	raw                             []byte
	first, last, producer, appended int64
	attributes                      protocol.Attributes
	count                           int32
	damage                          error
}

func parseBatch(raw []byte) batch {
	b := batch{raw: raw, first: int64(binary.BigEndian.Uint64(raw))}
	b.last = b.first
	if raw[versionAt] != batchVersion || len(raw) < headerSize {
		b.damage = errors.New("its format is older than Kafka 0.11")
		return b
	}
	s := scanner{rest: raw[checksumAt:]}
	if uint32(s.int32()) != crc32.Checksum(raw[attributesAt:], castagnoli) {
		b.damage = errors.New("its checksum is wrong")
	}
	b.attributes = protocol.Attributes(s.int16())
	b.last += int64(s.int32())
	s.take(8) // the first timestamp
	if latest := s.int64(); b.attributes&logAppendTime != 0 {
		b.appended = latest
	}
	b.producer = s.int64()
	s.take(2 + 4) // epoch and sequence
	b.count = s.int32()
	return b
}

func (b *batch) records() []Record {
	data, err := b.uncompressed()
	var records []Record
	for s := (scanner{rest: data}); err == nil && len(records) < int(b.count); {
		fields := scanner{rest: s.bytes()}
		fields.take(1)  // attributes
		fields.varint() // time delta
		offset := b.first + fields.varint()
		records = append(records, Record{Key: fields.bytes(), Value: fields.bytes(), Offset: offset, Appended: b.appended})
		if fields.bad {
			err = errMalformed
		}
	}
	if err != nil {
		err = fmt.Errorf("the batch of offsets %d to %d cannot be read: %w", b.first, b.last, err)
		return []Record{{Value: b.raw, Offset: b.last, Appended: b.appended, Damage: err}}
	}
	return records
}

func (b *batch) uncompressed() ([]byte, error) {
	if b.damage != nil {
		return nil, b.damage
	}
	compression := b.attributes.Compression()
	if compression == 0 || b.count == 0 {
		return b.raw[headerSize:], nil
	}
	codec := compression.Codec()
	if codec == nil {
		return nil, fmt.Errorf("compression %d is unknown", compression)
	}
	reader := codec.NewReader(bytes.NewReader(b.raw[headerSize:]))
	defer reader.Close()
	data, err := io.ReadAll(io.LimitReader(reader, maxBatchBytes+1))
	if len(data) > maxBatchBytes {
		return nil, fmt.Errorf("it holds more than %d MiB", maxBatchBytes>>20)
	}
	return data, err
}
