package journal

import (
	"iter"
	"math/bits"
	"sort"
)

// table holds rows in the order of their places, and finds them by place or by the digest of an id,
// which several may share. It takes less than half the memory of a Go map from ids to places, and
// gives that back as rows are removed.
type table[T any] struct {
	rows []row[T]
	// slots is an open-addressed hash table of indexes into rows, plus one. The slot of a removed
	// row is left until it is reused or the table is rebuilt.
	slots []uint32
	// head is the first row that has not been removed.
	head int
	live int
}

// row is removed when its id is zero.
type row[T any] struct {
	place Place
	id    uint64
	value T
}

// add appends a row at a place after all others. It moves the rows, and nothing else but tidy does.
func (t *table[T]) add(place Place, id uint64, value T) {
	if len(t.rows) >= len(t.slots)*3/4 {
		t.rebuild()
	}
	t.rows = append(t.rows, row[T]{place, id, value})
	t.live++
	t.link(len(t.rows) - 1)
}

// reserve makes an empty table ready for so many rows, and a few more, with no copying as they come.
func (t *table[T]) reserve(rows int) {
	if rows > 0 {
		t.rows, t.slots = make([]row[T], 0, rows+rows/4), slotsFor(rows)
	}
}

func slotsFor(rows int) []uint32 { return make([]uint32, 1<<bits.Len(uint(rows*3/2+8))) }

func (t *table[T]) link(i int) {
	mask := uint64(len(t.slots) - 1)
	at := t.rows[i].id & mask
	for t.slots[at] != 0 && t.rows[t.slots[at]-1].id != 0 {
		at = (at + 1) & mask
	}
	t.slots[at] = uint32(i + 1)
}

func (t *table[T]) remove(r *row[T]) {
	*r = row[T]{place: r.place}
	t.live--
	for t.head < len(t.rows) && t.rows[t.head].id == 0 {
		t.head++
	}
}

// tidy drops the removed rows once they are most of the table.
func (t *table[T]) tidy() {
	if len(t.rows) > 2*t.live+1024 {
		t.rebuild()
	}
}

func (t *table[T]) rebuild() {
	kept := t.rows[:0]
	if cap(kept) > 4*t.live {
		kept = make([]row[T], 0, t.live)
	}
	for r := range t.after(0) {
		kept = append(kept, *r)
	}
	clear(kept[len(kept):cap(kept)])
	t.rows, t.head = kept, 0
	t.slots = slotsFor(t.live)
	for i := range t.rows {
		t.link(i)
	}
}

// search returns the index of the first row after a place.
func (t *table[T]) search(place Place) int {
	return t.head + sort.Search(len(t.rows)-t.head, func(i int) bool { return t.rows[t.head+i].place > place })
}

// at returns the row at a place, or nil.
func (t *table[T]) at(place Place) *row[T] {
	if i := t.search(place) - 1; i >= t.head && t.rows[i].place == place && t.rows[i].id != 0 {
		return &t.rows[i]
	}
	return nil
}

// after yields the rows after a place, in order.
func (t *table[T]) after(place Place) iter.Seq[*row[T]] {
	return func(yield func(*row[T]) bool) {
		for i := t.search(place); i < len(t.rows); i++ {
			if t.rows[i].id != 0 && !yield(&t.rows[i]) {
				return
			}
		}
	}
}

// with yields the rows that have an id, in no order.
func (t *table[T]) with(id uint64) iter.Seq[*row[T]] {
	return func(yield func(*row[T]) bool) {
		mask := uint64(len(t.slots) - 1)
		for at := id & mask; t.live > 0 && t.slots[at] != 0; at = (at + 1) & mask {
			if r := &t.rows[t.slots[at]-1]; r.id == id && !yield(r) {
				return
			}
		}
	}
}

// newest returns the last row that has an id, or nil.
func (t *table[T]) newest(id uint64) (newest *row[T]) {
	for r := range t.with(id) {
		if newest == nil || r.place > newest.place {
			newest = r
		}
	}
	return newest
}
