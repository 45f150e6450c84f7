package queue

import (
	"encoding/base32"
	"encoding/binary"
	"math/rand/v2"
	"time"
)

var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// NewID returns a unique id of 26 characters. Ids sort by the time that they were made, which
// keeps an ordered index of them cheap to write.
func NewID() string {
	var raw [16]byte
	binary.BigEndian.PutUint64(raw[:], uint64(time.Now().UnixNano()))
	binary.BigEndian.PutUint64(raw[8:], rand.Uint64())
	return idEncoding.EncodeToString(raw[:])
}
