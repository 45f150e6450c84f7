package broker

import (
	"bytes"
	"context"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/listoffsets"
	"github.com/segmentio/kafka-go/protocol/produce"
	"github.com/segmentio/kafka-go/protocol/rawproduce"
)

// Produce appends records as one batch, waits for every in-sync replica, and returns the offset
// of the first. They may be appended twice, and after an error they may still have been appended.
func (c *Client) Produce(ctx context.Context, p Partition, records ...Record) (offset int64, err error) {
	return c.ProduceAnew(ctx, p, func() []Record { return records })
}

// ProduceAnew is Produce that builds the records for each attempt. The offset is that of the last.
func (c *Client) ProduceAnew(ctx context.Context, p Partition, build func() []Record) (offset int64, err error) {
	err = c.onLeader(ctx, p, func(address string) error {
		reply, err := call[*produce.Response](ctx, c, address, func() protocol.Message {
			batch := encodeBatch(build(), time.Now())
			return &rawproduce.Request{Acks: -1, Timeout: int32(answerTime.Milliseconds()), Topics: []rawproduce.RequestTopic{{
				Topic: p.Topic,
				Partitions: []rawproduce.RequestPartition{{
					Partition: p.Index, RecordSet: protocol.RawRecordSet{Reader: bytes.NewReader(batch)},
				}},
			}}}
		})
		if err != nil {
			return err
		}
		if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
			return errMalformed
		}
		result := reply.Topics[0].Partitions[0]
		offset = result.BaseOffset
		return failure(result.ErrorCode, "write to", p.Topic)
	})
	return offset, err
}

// Start returns the offset of the oldest record that a partition keeps.
func (c *Client) Start(ctx context.Context, p Partition) (int64, error) { return c.offset(ctx, p, -2) }

// End returns the offset after the last record that can be read.
func (c *Client) End(ctx context.Context, p Partition) (int64, error) { return c.offset(ctx, p, -1) }

func (c *Client) offset(ctx context.Context, p Partition, which int64) (offset int64, err error) {
	err = c.onLeader(ctx, p, func(address string) error {
		reply, err := call[*listoffsets.Response](ctx, c, address, func() protocol.Message {
			return &listoffsets.Request{ReplicaID: -1, IsolationLevel: readCommitted, Topics: []listoffsets.RequestTopic{{
				Topic:      p.Topic,
				Partitions: []listoffsets.RequestPartition{{Partition: p.Index, CurrentLeaderEpoch: -1, Timestamp: which}},
			}}}
		})
		if err != nil {
			return err
		}
		if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
			return errMalformed
		}
		result := reply.Topics[0].Partitions[0]
		offset = result.Offset
		return failure(result.ErrorCode, "describe", p.Topic)
	})
	return offset, err
}

// Trim deletes the records before an offset.
func (c *Client) Trim(ctx context.Context, p Partition, before int64) error {
	return c.onLeader(ctx, p, func(address string) error {
		reply, err := call[*trimReply](ctx, c, address, func() protocol.Message {
			return &trimRequest{
				Topics:  []trimTopic{{Name: p.Topic, Partitions: []trimPartition{{Index: p.Index, Offset: before}}}},
				Timeout: int32(answerTime.Milliseconds()),
			}
		})
		if err != nil {
			return err
		}
		if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
			return errMalformed
		}
		return failure(reply.Topics[0].Partitions[0].ErrorCode, "delete records of", p.Topic)
	})
}

// kafka-go lacks DeleteRecords.
func init() { protocol.Register(new(trimRequest), new(trimReply)) }

type trimRequest struct {
	Topics  []trimTopic `kafka:"min=v0,max=v1"`
	Timeout int32       `kafka:"min=v0,max=v1"`
}

type trimTopic struct {
	Name       string          `kafka:"min=v0,max=v1"`
	Partitions []trimPartition `kafka:"min=v0,max=v1"`
}

type trimPartition struct {
	Index  int32 `kafka:"min=v0,max=v1"`
	Offset int64 `kafka:"min=v0,max=v1"`
}

type trimReply struct {
	Throttle int32          `kafka:"min=v0,max=v1"`
	Topics   []trimmedTopic `kafka:"min=v0,max=v1"`
}

type trimmedTopic struct {
	Name       string             `kafka:"min=v0,max=v1"`
	Partitions []trimmedPartition `kafka:"min=v0,max=v1"`
}

type trimmedPartition struct {
	Index     int32 `kafka:"min=v0,max=v1"`
	Start     int64 `kafka:"min=v0,max=v1"`
	ErrorCode int16 `kafka:"min=v0,max=v1"`
}

func (*trimRequest) ApiKey() protocol.ApiKey { return protocol.DeleteRecords } //nolint:revive // kafka-go's name
func (*trimReply) ApiKey() protocol.ApiKey   { return protocol.DeleteRecords } //nolint:revive // kafka-go's name
