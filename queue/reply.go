package queue

import (
	"encoding/binary"
	"fmt"
)

const replyVersion = 1

// AppendBinary appends the packed form of a reply, which stores keep for a delivered job. It never fails.
func (r *Reply) AppendBinary(to []byte) ([]byte, error) {
	to = append(to, replyVersion)
	for _, n := range [...]uint64{uint64(r.Status), flagIf(r.Truncated, 1), uint64(len(r.Headers))} {
		to = binary.AppendUvarint(to, n)
	}
	for _, h := range r.Headers {
		to = packText(packText(to, h.Name), h.Value)
	}
	return append(to, r.Body...), nil
}

// UnmarshalBinary reads what AppendBinary wrote.
func (r *Reply) UnmarshalBinary(data []byte) error {
	if len(data) == 0 || data[0] < replyVersion {
		return errDamaged
	}
	if data[0] > replyVersion {
		return fmt.Errorf("reply of version %d: %w", data[0], ErrNewerFormat)
	}
	u := unpacker{rest: data[1:]}
	read := Reply{Status: int(u.number()), Truncated: u.number() != 0}
	for n := u.number(); n > 0 && !u.damaged; n-- {
		read.Headers = append(read.Headers, Header{u.text(), u.text()})
	}
	if u.damaged {
		return errDamaged
	}
	read.Body = append(read.Body, u.rest...)
	*r = read
	return nil
}
