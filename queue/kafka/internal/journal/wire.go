package journal

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"
)

// digest stands for an id, a key or a twin's name in the index. It is never zero.
func digest(text string) uint64 { return max(1, xxhash.Sum64String(text)) }

func digestBytes(text []byte) uint64 { return max(1, xxhash.Sum64(text)) }

func putInt[T ~int | ~int32 | ~int64](to []byte, numbers ...T) []byte {
	for _, n := range numbers {
		to = binary.AppendVarint(to, int64(n))
	}
	return to
}

func putWord[T ~uint64](to []byte, words ...T) []byte {
	for _, w := range words {
		to = binary.LittleEndian.AppendUint64(to, uint64(w))
	}
	return to
}

func putText[T ~string | ~[]byte](to []byte, text T) []byte {
	return append(putInt(to, len(text)), text...)
}

func putFlag(to []byte, set bool) []byte {
	if set {
		return append(to, 1)
	}
	return append(to, 0)
}

// reader reads what the put functions wrote. Once the data is found to be bad it gives zeros.
type reader struct {
	data []byte
	at   int
	bad  bool
}

func (r *reader) more() bool { return r.at < len(r.data) }

func (r *reader) take(n int) []byte {
	if n < 0 || n > len(r.data)-r.at {
		r.at, r.bad = len(r.data), true
		return nil
	}
	r.at += n
	return r.data[r.at-n : r.at : r.at]
}

func (r *reader) int64() int64 {
	n, size := binary.Varint(r.data[r.at:])
	if size <= 0 {
		size = -1
	}
	r.take(size)
	return n
}

func (r *reader) word() uint64 {
	if raw := r.take(8); raw != nil {
		return binary.LittleEndian.Uint64(raw)
	}
	return 0
}

func (r *reader) byte() byte {
	if raw := r.take(1); raw != nil {
		return raw[0]
	}
	return 0
}

// count reads the length of a list, each of whose elements takes at least a byte.
func (r *reader) count() int {
	n := r.int()
	if n < 0 || n > len(r.data)-r.at {
		r.take(-1)
		return 0
	}
	return n
}

func (r *reader) int() int      { return int(r.int64()) }
func (r *reader) flag() bool    { return r.byte() != 0 }
func (r *reader) place() Place  { return Place(r.word()) }
func (r *reader) bytes() []byte { return r.take(r.int()) }
func (r *reader) text() string  { return string(r.bytes()) }
