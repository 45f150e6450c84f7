package broker

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"
	"time"

	"github.com/segmentio/kafka-go/protocol"
)

// stored returns a batch as a broker would serve it.
func stored(offset, producer int64, attributes protocol.Attributes, values ...string) []byte {
	records := make([]Record, len(values))
	for i, value := range values {
		records[i].Value = []byte(value)
	}
	raw := encodeBatch(records, time.UnixMilli(7))[4:]
	binary.BigEndian.PutUint64(raw, uint64(offset))
	binary.BigEndian.PutUint16(raw[attributesAt:], uint16(attributes))
	binary.BigEndian.PutUint64(raw[43:], uint64(producer))
	binary.BigEndian.PutUint32(raw[checksumAt:], crc32.Checksum(raw[attributesAt:], castagnoli))
	return raw
}

func TestRecords(t *testing.T) {
	const inside, marker = protocol.Transactional, protocol.Transactional | protocol.Control
	flipped := stored(0, -1, 0, "a", "b")
	flipped[len(flipped)-2]++
	for name, c := range map[string]struct {
		from    int64
		batches [][]byte
		aborted []transaction
		want    []string
		next    int64
	}{
		"from the middle of a batch": {from: 11, batches: [][]byte{stored(10, -1, 0, "a", "b", "")}, want: []string{"b", ""}, next: 13},
		"the last batch cut short":   {batches: [][]byte{stored(0, -1, 0, "a"), stored(1, -1, 0, "b")[:40]}, want: []string{"a"}, next: 1},
		"only a marker":              {from: 4, batches: [][]byte{stored(4, 1, marker, "")}, next: 5},
		"an abort between commits": {
			batches: [][]byte{
				stored(0, 1, inside, "a"), stored(1, 1, marker, ""), stored(2, 1, inside, "lost"), stored(3, 2, inside, "b"),
				stored(4, 2, marker, ""), stored(5, 1, inside, "lost"), stored(6, 1, marker, ""), stored(7, 1, inside, "c"),
			},
			aborted: []transaction{{producer: 1, first: 2}}, want: []string{"a", "b", "c"}, next: 8,
		},
		"a wrong checksum": {batches: [][]byte{flipped, stored(2, -1, 0, "c")}, want: []string{"damage", "c"}, next: 3},
		"not really gzip":  {batches: [][]byte{stored(0, -1, protocol.Gzip, "a"), stored(1, -1, 0, "b")}, want: []string{"damage", "b"}, next: 2},
	} {
		run := Run{From: Cursor{Offset: c.from}, batches: slices.Concat(c.batches...), aborted: c.aborted}
		records, next := run.Records()
		var got []string
		for _, r := range records {
			if r.Damage != nil {
				r.Value = []byte("damage")
			}
			got = append(got, string(r.Value))
		}
		if !slices.Equal(got, c.want) || next != c.next {
			t.Errorf("%s: got %q up to %d, want %q up to %d", name, got, next, c.want, c.next)
		}
	}
}
