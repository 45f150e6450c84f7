package queue

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"time"
)

// A record is a version byte, a varint of flags, the fields that the flags announce, and then the
// body to its end. Versions run from 1 to 8: no JSON text starts with those bytes.
const (
	recordVersion     = 1
	lastRecordVersion = 8
	progressVersion   = 1
)

// The flags, the usual ones first so that they fit one byte. The lowest two bits are the BodyKind.
const (
	kindMask = 3
	hasID    = 1 << (iota + 1)
	hasPath
	hasKey
	hasMethod
	hasHeaders
	hasCost
	isHigh
	isLow
	hasDelay
	hasTTL
	endOfFlags
)

// ErrNewerFormat means that a later release wrote the data.
var ErrNewerFormat = errors.New("written by a newer release of shaper; upgrade this one")

var errDamaged = errors.New("the record is damaged")

// IsRecord tells a packed record, of any version, from job JSON.
func IsRecord(data []byte) bool {
	return len(data) > 0 && data[0] >= recordVersion && data[0] <= lastRecordVersion
}

// AppendRecord appends the packed form of a job, which stores keep. It does not mark its own end.
func AppendRecord(to []byte, j *Job) []byte {
	flags := uint64(j.BodyKind&kindMask) | flagIf(j.ID != "", hasID) | flagIf(j.Path != "", hasPath) |
		flagIf(j.Key != "", hasKey) | flagIf(j.Method != "", hasMethod) | flagIf(len(j.Headers) > 0, hasHeaders) |
		flagIf(j.Cost != 0, hasCost) | flagIf(j.Priority > Normal, isHigh) | flagIf(j.Priority < Normal, isLow) |
		flagIf(j.Delay != 0, hasDelay) | flagIf(j.TTL != 0, hasTTL)
	to = binary.AppendUvarint(append(to, recordVersion), flags)
	for _, text := range [...]string{j.ID, j.Path, j.Key, j.Method} {
		if text != "" {
			to = packText(to, text)
		}
	}
	if len(j.Headers) > 0 {
		to = binary.AppendUvarint(to, uint64(len(j.Headers)))
		for _, h := range j.Headers {
			to = packText(packText(to, h.Name), h.Value)
		}
	}
	if j.Cost != 0 {
		// Round numbers end in zero bytes, which a varint drops once they lead.
		to = binary.AppendUvarint(to, bits.ReverseBytes64(math.Float64bits(j.Cost)))
	}
	for _, d := range [...]time.Duration{j.Delay, j.TTL} {
		if d != 0 {
			to = binary.AppendUvarint(to, uint64(d))
		}
	}
	return append(to, j.Body...)
}

// ParseRecord reads what AppendRecord wrote. The job's Body aliases data, and nothing else does.
func ParseRecord(data []byte) (Job, error) {
	if !IsRecord(data) {
		return Job{}, errDamaged
	}
	if data[0] > recordVersion {
		return Job{}, fmt.Errorf("record of version %d: %w", data[0], ErrNewerFormat)
	}
	u := unpacker{rest: data[1:]}
	flags := u.number()
	j := Job{BodyKind: BodyKind(flags & kindMask)}
	for i, text := range [...]*string{&j.ID, &j.Path, &j.Key, &j.Method} {
		if flags&(hasID<<i) != 0 {
			*text = u.text()
		}
	}
	if flags&hasHeaders != 0 {
		for n := u.number(); n > 0 && !u.damaged; n-- {
			j.Headers = append(j.Headers, Header{u.text(), u.text()})
		}
	}
	if flags&hasCost != 0 {
		j.Cost = math.Float64frombits(bits.ReverseBytes64(u.number()))
	}
	if flags&isHigh != 0 {
		j.Priority = High
	} else if flags&isLow != 0 {
		j.Priority = Low
	}
	if flags&hasDelay != 0 {
		j.Delay = time.Duration(u.number())
	}
	if flags&hasTTL != 0 {
		j.TTL = time.Duration(u.number())
	}
	if u.damaged || flags >= endOfFlags || j.BodyKind > BodyJSON {
		return Job{}, errDamaged
	}
	if len(u.rest) > 0 {
		j.Body = u.rest[:len(u.rest):len(u.rest)]
	}
	return j, nil
}

// AppendBinary appends the packed form of all but At. It never fails.
func (p Progress) AppendBinary(to []byte) ([]byte, error) {
	to = append(to, progressVersion)
	for _, n := range [...]uint64{flagIf(p.Sending, 1), uint64(p.Attempts), uint64(p.Wait), uint64(p.Held)} {
		to = binary.AppendUvarint(to, n)
	}
	return to, nil
}

// UnmarshalBinary reads what AppendBinary wrote, and leaves At as it is.
func (p *Progress) UnmarshalBinary(data []byte) error {
	if len(data) == 0 || data[0] < progressVersion {
		return errDamaged
	}
	if data[0] > progressVersion {
		return fmt.Errorf("progress of version %d: %w", data[0], ErrNewerFormat)
	}
	u := unpacker{rest: data[1:]}
	read := Progress{
		At: p.At, Sending: u.number() != 0, Attempts: int(u.number()),
		Wait: time.Duration(u.number()), Held: time.Duration(u.number()),
	}
	if u.damaged || len(u.rest) > 0 {
		return errDamaged
	}
	*p = read
	return nil
}

func flagIf(set bool, flag uint64) uint64 {
	if set {
		return flag
	}
	return 0
}

func packText(to []byte, text string) []byte {
	return append(binary.AppendUvarint(to, uint64(len(text))), text...)
}

// unpacker reads packed fields, and gives zero values where they are damaged.
type unpacker struct {
	rest    []byte
	damaged bool
}

func (u *unpacker) number() uint64 {
	n, size := binary.Uvarint(u.rest)
	if size <= 0 {
		u.damaged = true
		return 0
	}
	u.rest = u.rest[size:]
	return n
}

func (u *unpacker) text() string {
	size := u.number()
	if size > uint64(len(u.rest)) {
		u.damaged = true
		return ""
	}
	text := string(u.rest[:size])
	u.rest = u.rest[size:]
	return text
}
