package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"
)

const readCommitted = 1

// ErrOutOfRange means that an offset is before a partition's oldest record, or past its end.
var ErrOutOfRange error = kafka.OffsetOutOfRange

// ErrNoTopic means that a topic does not exist.
var ErrNoTopic error = kafka.UnknownTopicOrPartition

// Cursor is a place in a partition.
type Cursor struct {
	Partition
	Offset int64
}

// Run is what one fetch got from one partition.
type Run struct {
	// From is where the reading began.
	From Cursor
	// End is the offset after the partition's last record that can be read.
	End int64
	Err error

	batches []byte
	aborted []transaction
}

// transaction is where a producer's aborted transaction starts.
type transaction struct{ producer, first int64 }

// Read fetches about maxBytes from a cursor, and a whole batch in any case.
func (c *Client) Read(ctx context.Context, from Cursor, maxBytes int) (run Run, err error) {
	err = c.onLeader(ctx, from.Partition, func(address string) error {
		run, err = c.fetchOne(ctx, address, from, maxBytes, 0)
		return err
	})
	return run, err
}

// Poll is Read that waits up to wait for records. It does not look for another leader, so that the
// caller learns of every break.
func (c *Client) Poll(ctx context.Context, from Cursor, maxBytes int, wait time.Duration) (Run, error) {
	address, err := c.leader(ctx, from.Partition)
	if err != nil {
		return Run{}, err
	}
	run, err := c.fetchOne(ctx, address, from, maxBytes, wait)
	if err != nil && ctx.Err() == nil {
		c.forget(from.Partition)
		return run, blame(address, err)
	}
	return run, err
}

func (c *Client) fetchOne(ctx context.Context, address string, from Cursor, maxBytes int, wait time.Duration) (Run, error) {
	runs, err := c.fetch(ctx, address, []Cursor{from}, maxBytes, wait)
	if err != nil {
		return Run{}, err
	}
	run, err := only(runs)
	return run, cmp.Or(err, run.Err)
}

// PollMany is Poll for several partitions of one topic, which one broker leads. The first have the
// first call on maxBytes.
func (c *Client) PollMany(ctx context.Context, address string, from []Cursor, maxBytes int, wait time.Duration) ([]Run, error) {
	runs, err := c.fetch(ctx, address, from, maxBytes, wait)
	if err != nil {
		return nil, blame(address, err)
	}
	for i := range runs {
		if runs[i].Err != nil {
			runs[i].Err = blame(address, runs[i].Err)
		}
	}
	return runs, nil
}

func (c *Client) fetch(ctx context.Context, address string, from []Cursor, maxBytes int, wait time.Duration) ([]Run, error) {
	topic := fetch.RequestTopic{Topic: from[0].Topic}
	cursors := make(map[int32]Cursor, len(from))
	for _, cursor := range from {
		cursors[cursor.Index] = cursor
		topic.Partitions = append(topic.Partitions, fetch.RequestPartition{
			Partition: cursor.Index, CurrentLeaderEpoch: -1, FetchOffset: cursor.Offset, LogStartOffset: -1,
			PartitionMaxBytes: int32(max(maxBytes/len(from), min(maxBytes, 64<<10))),
		})
	}
	raw, err := c.exchange(ctx, address, wait, func() protocol.Message {
		return &fetch.Request{
			ReplicaID: -1, MaxWaitTime: int32(wait.Milliseconds()), MinBytes: 1, MaxBytes: int32(maxBytes),
			IsolationLevel: readCommitted, SessionEpoch: -1, Topics: []fetch.RequestTopic{topic},
		}
	})
	if err != nil {
		return nil, err
	}
	return decodeFetch(raw, topic.Topic, cursors)
}

// decodeFetch reads a reply of version 10 and leaves the batches as they are. kafka-go's decoder
// drops what is needed to pass aborted and empty batches, and copies every record twice.
func decodeFetch(raw []byte, topic string, cursors map[int32]Cursor) ([]Run, error) {
	s := scanner{rest: raw}
	s.take(4 + 4 + 4) // size, correlation and throttle time
	if err := failure(s.int16(), "read", topic); err != nil {
		return nil, err
	}
	s.take(4) // session
	var runs []Run
	for topics := s.int32(); topics > 0 && !s.bad; topics-- {
		s.take(int(s.int16())) // name
		for partitions := s.int32(); partitions > 0 && !s.bad; partitions-- {
			run := Run{From: cursors[s.int32()], Err: failure(s.int16(), "read", topic)}
			s.take(8) // high watermark
			run.End = s.int64()
			s.take(8) // log start
			for aborted := s.int32(); aborted > 0 && !s.bad; aborted-- {
				run.aborted = append(run.aborted, transaction{s.int64(), s.int64()})
			}
			run.batches = s.take(max(0, int(s.int32())))
			runs = append(runs, run)
		}
	}
	if s.bad {
		return nil, errMalformed
	}
	return runs, nil
}
