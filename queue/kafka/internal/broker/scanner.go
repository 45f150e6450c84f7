package broker

import (
	"encoding/binary"
	"errors"
)

var errMalformed = errors.New("malformed data")

// scanner reads Kafka's wire types. Past the end it gives zeros, and sets bad.
type scanner struct {
	rest []byte
	bad  bool
}

func (s *scanner) take(n int) []byte {
	if n < 0 || n > len(s.rest) {
		s.rest, s.bad = nil, true
		return nil
	}
	taken := s.rest[:n:n]
	s.rest = s.rest[n:]
	return taken
}

func (s *scanner) fixed(size int) (n uint64) {
	for _, b := range s.take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (s *scanner) int16() int16 { return int16(s.fixed(2)) }
func (s *scanner) int32() int32 { return int32(s.fixed(4)) }
func (s *scanner) int64() int64 { return int64(s.fixed(8)) }

func (s *scanner) varint() int64 {
	n, size := binary.Varint(s.rest)
	if size <= 0 {
		size = -1
	}
	s.take(size)
	return n
}

// bytes reads a record's key or value, which is nil for a length of -1.
func (s *scanner) bytes() []byte {
	if n := s.varint(); n >= 0 {
		return s.take(int(n))
	}
	return nil
}

func (s *scanner) uvarint() int {
	n, size := binary.Uvarint(s.rest)
	if size <= 0 {
		size = -1
	}
	s.take(size)
	return int(n)
}

// skipText and skipTags pass over a string and the tagged fields of a flexible version.
func (s *scanner) skipText() { s.take(max(0, s.uvarint()-1)) }

func (s *scanner) skipTags() {
	for tags := s.uvarint(); tags > 0 && !s.bad; tags-- {
		s.uvarint()
		s.take(s.uvarint())
	}
}
