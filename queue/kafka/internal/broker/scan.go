package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/segmentio/kafka-go"
)

const scanBytes = 1 << 20

// Scan visits the records from a cursor to the end that the partition had when it began, or a
// little further. It returns the offset to read from next.
func (c *Client) Scan(ctx context.Context, from Cursor, visit func(Record) error) (int64, error) {
	end, err := c.End(ctx, from.Partition)
	if err == nil && from.Offset > end {
		err = ErrOutOfRange
	}
	for err == nil && from.Offset < end {
		var records []Record
		records, from.Offset, err = c.readSome(ctx, from, scanBytes)
		for i := 0; i < len(records) && err == nil; i++ {
			err = visit(records[i])
		}
	}
	return from.Offset, err
}

// Pick visits the records at offsets, in order, and those near them that come along. It passes over
// an offset that the partition no longer has. Size is about how many bytes the records take.
func (c *Client) Pick(ctx context.Context, p Partition, offsets []int64, size int, visit func(Record)) error {
	offsets = slices.Compact(slices.Sorted(slices.Values(offsets)))
	maxBytes := min(max(2*size, 64<<10), scanBytes)
	for len(offsets) > 0 {
		records, next, err := c.readSome(ctx, Cursor{p, offsets[0]}, maxBytes)
		if errors.Is(err, ErrOutOfRange) {
			next = offsets[0] + 1
		} else if err != nil {
			return err
		}
		for _, record := range records {
			visit(record)
		}
		passed, _ := slices.BinarySearch(offsets, next)
		if offsets = offsets[passed:]; passed == 1 && len(records) > 1 {
			maxBytes = max(maxBytes/2, 16<<10) // they are far apart
		}
	}
	return nil
}

// readSome reads from an offset that is known to have been written.
func (c *Client) readSome(ctx context.Context, from Cursor, maxBytes int) ([]Record, int64, error) {
	run, err := c.Read(ctx, from, maxBytes)
	if err != nil {
		return nil, from.Offset, err
	}
	records, next := run.Records()
	if next == from.Offset { // a new leader takes a moment to learn how far its log is committed
		return nil, next, fmt.Errorf("kafka: topic %s, offset %d: %w", from.Topic, next, kafka.OffsetNotAvailable)
	}
	return records, next, nil
}
