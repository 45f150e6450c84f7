package embedded

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"time"
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("the stored record is damaged: its checksum does not match")
)

// record is what a log keeps for a job, a letter or an outcome. Its head has what the indexes
// need, under a checksum of its own, so that they are built without reading payloads and so that
// a job whose payload is damaged still has its id.
//
//	head checksum (4), payload checksum (4), time (8), fingerprint (8), status (2), tag (1),
//	three names, each after its length, and the payload
type record struct {
	at          int64
	fingerprint uint64
	status      uint16
	// tag is a job's origin, a letter's class or an outcome's state.
	tag byte
	// names are the id, and then a job's key or a letter's twins.
	names   [3][]byte
	payload []byte

	payloadSum uint32
}

const fixedHead = 27

// appendRecord appends a record with r's numbers, these names, and what payload appends, if not nil.
func appendRecord(to []byte, r record, names [3]string, payload func([]byte) []byte) []byte {
	start := len(to)
	to = binary.BigEndian.AppendUint64(to, 0)
	to = binary.BigEndian.AppendUint64(to, uint64(r.at))
	to = binary.BigEndian.AppendUint64(to, r.fingerprint)
	to = append(binary.BigEndian.AppendUint16(to, r.status), r.tag)
	for _, name := range names {
		to = append(binary.AppendUvarint(to, uint64(len(name))), name...)
	}
	end := len(to)
	if payload != nil {
		to = payload(to)
	}
	binary.BigEndian.PutUint32(to[start+4:], crc32.Checksum(to[end:], castagnoli))
	binary.BigEndian.PutUint32(to[start:], crc32.Checksum(to[start+4:end], castagnoli))
	return to
}

// parseRecord reads and checks a record's head. The record aliases value.
func parseRecord(value []byte) (r record, ok bool) {
	if len(value) < fixedHead {
		return record{}, false
	}
	rest := value[fixedHead:]
	for i := range r.names {
		size, n := binary.Uvarint(rest)
		if n <= 0 || size > uint64(len(rest)-n) {
			return record{}, false
		}
		r.names[i], rest = rest[n:n+int(size)], rest[n+int(size):]
	}
	if binary.BigEndian.Uint32(value) != crc32.Checksum(value[4:len(value)-len(rest)], castagnoli) {
		return record{}, false
	}
	r.payloadSum, r.payload = binary.BigEndian.Uint32(value[4:]), rest
	r.at, r.fingerprint = int64(binary.BigEndian.Uint64(value[8:])), binary.BigEndian.Uint64(value[16:])
	r.status, r.tag = binary.BigEndian.Uint16(value[24:]), value[26]
	return r, true
}

// openRecord reads a whole record. One that is damaged comes back with the error, an id, a time,
// and as its payload all that could not be trusted.
func openRecord(seq uint64, value []byte, now time.Time) (record, error) {
	r, ok := parseRecord(value)
	if !ok {
		return record{at: now.UnixNano(), names: [3][]byte{fmt.Appendf(nil, "damaged-%d", seq)}, payload: value}, errDamaged
	}
	if r.payloadSum != crc32.Checksum(r.payload, castagnoli) {
		return r, errDamaged
	}
	return r, nil
}

func (r *record) id() []byte { return r.names[0] }

func (r *record) key() []byte { return r.names[1] }

func (r *record) time() time.Time { return time.Unix(0, r.at) }
