package embedded

import (
	"hash/maphash"
	"slices"
)

const (
	seqBits = 40
	seqMask = 1<<seqBits - 1
	tagBits = 64 - seqBits
	// maxAlike bounds the entries under one tag, so that a producer who gives one id to all its
	// overflow cannot slow the index down. The oldest entry gives way.
	maxAlike = 64
	minSlots = 16
)

var indexSeed = maphash.MakeSeed()

// tag is what an index keeps of a name.
type tag uint64

func tagOf(name string) tag { return tag(maphash.String(indexSeed, name) >> seqBits) }

func tagOfBytes(name []byte) tag { return tag(maphash.Bytes(indexSeed, name) >> seqBits) }

// index finds the records that may have a name; the caller checks them against the log.
// It is a hash table with linear probing, and a slot is a tag and the low bits of a record's
// number. That is about 12 bytes an id, where a Go map takes over 30, and ids in a B-tree on the
// disk would cost a page write each once the backlog is large.
type index struct {
	slots []uint64
	used  int
}

// slotOf is never zero, which marks an empty slot.
func slotOf(t tag, seq uint64) uint64 { return uint64(max(t, 1))<<seqBits | seq&seqMask }

func (x *index) home(slot uint64) int { return int(slot >> seqBits * uint64(len(x.slots)) >> tagBits) }

func (x *index) next(i int) int {
	if i++; i < len(x.slots) {
		return i
	}
	return 0
}

// find appends the numbers under a tag, newest first. No number is above last.
func (x *index) find(to []uint64, t tag, last uint64) []uint64 {
	if x.used == 0 {
		return to
	}
	want := slotOf(t, 0)
	for i := x.home(want); x.slots[i] != 0; i = x.next(i) {
		if slot := x.slots[i]; slot&^seqMask == want {
			to = append(to, last-(last-slot)&seqMask)
		}
	}
	slices.Sort(to)
	slices.Reverse(to)
	return to
}

func (x *index) add(t tag, seq uint64) {
	if (x.used+1)*5 > len(x.slots)*4 {
		x.resize(max(minSlots, len(x.slots)*3/2))
	}
	slot := slotOf(t, seq)
	age := func(i int) uint64 { return (seq - x.slots[i]) & seqMask }
	i, alike, oldest := x.home(slot), 0, 0
	for ; x.slots[i] != 0; i = x.next(i) {
		if x.slots[i]>>seqBits == slot>>seqBits {
			if alike++; alike == 1 || age(i) > age(oldest) {
				oldest = i
			}
		}
	}
	if alike >= maxAlike {
		x.slots[oldest] = slot
		return
	}
	x.slots[i] = slot
	x.used++
}

func (x *index) remove(t tag, seq uint64) {
	if x.used == 0 {
		return
	}
	slot := slotOf(t, seq)
	hole := x.home(slot)
	for ; x.slots[hole] != slot; hole = x.next(hole) {
		if x.slots[hole] == 0 {
			return
		}
	}
	// Each later entry of the run moves back, unless that would put it before its home.
	behind := func(from, to int) int {
		if from > to {
			to += len(x.slots)
		}
		return to - from
	}
	for i := x.next(hole); x.slots[i] != 0; i = x.next(i) {
		if behind(x.home(x.slots[i]), i) >= behind(hole, i) {
			x.slots[hole], hole = x.slots[i], i
		}
	}
	x.slots[hole] = 0
	if x.used--; len(x.slots) > 64*minSlots && x.used*8 < len(x.slots) {
		x.resize(x.used * 2)
	}
}

func (x *index) resize(size int) {
	old := x.slots
	x.slots = make([]uint64, size)
	for _, slot := range old {
		if slot != 0 {
			i := x.home(slot)
			for x.slots[i] != 0 {
				i = x.next(i)
			}
			x.slots[i] = slot
		}
	}
}
