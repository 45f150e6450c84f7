package embedded

import (
	"encoding/binary"
	"iter"

	bolt "go.etcd.io/bbolt"

	"github.com/egressshaper/egress-shaper/queue"
)

// A value above largeValue gets a bucket to itself, under soleKey. bbolt puts at least two values
// in a leaf and rewrites a leaf whole, so a large one would be copied whenever a neighbour changed.
const largeValue = 8 << 10

var soleKey = []byte{0}

// seqLog is a bucket of values under rising numbers, within one transaction.
type seqLog struct {
	file   *file
	bucket *bolt.Bucket
	// near is the number last read, to tell scattered reads from those in a row.
	near uint64
	key  [8]byte
}

func (f *file) log(route *bolt.Bucket, name []byte) *seqLog {
	bucket := route.Bucket(name)
	bucket.FillPercent = 1 // new keys come at the end
	return &seqLog{file: f, bucket: bucket}
}

func position(seq uint64) queue.Position { return queue.Position{Major: seq} }

// seqOf returns zero, which no record has, for a position that this store did not give out.
func seqOf(p queue.Position) uint64 {
	if p.Minor != 0 {
		return 0
	}
	return p.Major
}

// keyOf is valid until the next call. bbolt copies the keys that it keeps.
func (l *seqLog) keyOf(seq uint64) []byte { return binary.BigEndian.AppendUint64(l.key[:0], seq) }

// get returns nil where there is no such record. The value is valid until the transaction ends.
func (l *seqLog) get(seq uint64) []byte {
	key := l.keyOf(seq)
	return l.resolve(seq, key, l.bucket.Get(key))
}

// after yields the records above a number, in order. The log may not change meanwhile.
func (l *seqLog) after(seq uint64) iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		cursor := l.bucket.Cursor()
		for key, value := cursor.Seek(l.keyOf(seq)); key != nil; key, value = cursor.Next() {
			if at := binary.BigEndian.Uint64(key); at > seq && !yield(at, l.resolve(at, key, value)) {
				return
			}
		}
	}
}

func (l *seqLog) resolve(seq uint64, key, value []byte) []byte {
	if value == nil {
		if own := l.bucket.Bucket(key); own != nil {
			value = own.Get(soleKey)
		}
	}
	touched := 2 * len(value)
	if seq-l.near > 16 {
		touched += faultSize
	}
	l.near = seq
	l.file.touched(l.bucket.Tx(), touched)
	return value
}

func (l *seqLog) put(seq uint64, value []byte) error {
	if len(value) <= largeValue {
		return l.bucket.Put(l.keyOf(seq), value)
	}
	own, err := l.bucket.CreateBucket(l.keyOf(seq))
	if err != nil {
		return err
	}
	return own.Put(soleKey, value)
}

// delete removes a record, given the value that get returned for it.
func (l *seqLog) delete(seq uint64, value []byte) error {
	if len(value) <= largeValue {
		return l.bucket.Delete(l.keyOf(seq))
	}
	return l.bucket.DeleteBucket(l.keyOf(seq))
}

func (l *seqLog) isEmpty() bool {
	first, _ := l.bucket.Cursor().First()
	return first == nil
}
