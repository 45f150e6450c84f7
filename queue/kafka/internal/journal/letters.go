package journal

import (
	"maps"
	"slices"
	"time"
	"unique"

	"github.com/egressshaper/egress-shaper/queue"
)

// Record is a dead letter's JSON in its topic. The journal alone says which of them count: a record
// is written first, and becomes a letter when a command that names it is folded.
type Record struct {
	Topic  unique.Handle[string]
	Offset int64
	// Token is unique, and makes the record's key.
	Token uint64
}

// Letter is what the index holds of a dead letter.
type Letter struct {
	Record
	ID string

	class       unique.Handle[queue.Class]
	fingerprint uint64
	twins       [2]uint64
	size, at    int64
}

// Summarize returns the index's part of a letter whose JSON has a size. The caller sets the Record.
func Summarize(l *queue.Letter, size int) Letter {
	summary := Letter{ID: l.Job.ID, class: unique.Make(l.Class), fingerprint: l.Job.Fingerprint(), size: int64(size)}
	for i, name := range l.Twins() {
		summary.twins[i] = digest(name)
	}
	return summary
}

func putRecord(to []byte, r Record) []byte {
	return putWord(putInt(putText(to, r.Topic.Value()), r.Offset), r.Token)
}

func readRecord(r *reader) Record { return Record{unique.Make(r.text()), r.int64(), r.word()} }

func putLetter(to []byte, l *Letter) []byte {
	to = putText(putText(putRecord(to, l.Record), l.ID), l.class.Value())
	return putInt(putWord(to, l.fingerprint, l.twins[0], l.twins[1]), l.size)
}

func readLetter(r *reader) Letter {
	return Letter{
		Record: readRecord(r), ID: r.text(), class: unique.Make(queue.Class(r.text())),
		fingerprint: r.word(), twins: [2]uint64{r.word(), r.word()}, size: r.int64(),
	}
}

type letterIndex struct {
	table[Letter]
	twins  map[uint64]Place
	counts map[queue.Class]int
	bytes  int64
	// dropped has the records that are no longer letters and await a tombstone, and swept counts
	// those that have had one.
	dropped []Record
	swept   int64
}

func (x *letterIndex) twin(name uint64) *row[Letter] {
	if place, ok := x.twins[name]; ok {
		return x.at(place)
	}
	return nil
}

// weigh returns the id of a twin with the same content, or else by how much the letter would
// change the count and the size of all.
func (x *letterIndex) weigh(l *Letter) (same string, entries int, bytes int64) {
	entries, bytes = 1, l.size
	var last *row[Letter]
	for _, name := range l.twins {
		twin := x.twin(name)
		if twin == nil || twin == last {
			continue
		}
		if last = twin; twin.value.fingerprint == l.fingerprint {
			return twin.value.ID, 0, 0
		}
		entries, bytes = entries-1, bytes-twin.value.size
	}
	return "", entries, bytes
}

func (x *letterIndex) fits(entries int, bytes int64, bounds queue.LetterBounds) bool {
	return x.live+entries <= bounds.MaxEntries && x.bytes+bytes <= bounds.MaxBytes
}

// store adds a letter in the place of its twins.
func (x *letterIndex) store(place Place, l Letter, at int64) {
	for _, name := range l.twins {
		if name != 0 {
			x.discard(x.twin(name))
			x.twins[name] = place
		}
	}
	l.at = at
	x.add(place, digest(l.ID), l)
	x.counts[l.class.Value()]++
	x.bytes += l.size
}

// discard removes a letter, unless it is nil.
func (x *letterIndex) discard(r *row[Letter]) {
	if r == nil {
		return
	}
	for _, name := range r.value.twins {
		delete(x.twins, name)
	}
	x.counts[r.value.class.Value()]--
	x.bytes -= r.value.size
	x.drop(r.value.Record)
	x.remove(r)
}

func (x *letterIndex) drop(r Record) { x.dropped = append(x.dropped, r) }

func (x *letterIndex) sweep(upTo int64) {
	n := min(max(0, upTo-x.swept), int64(len(x.dropped)))
	if x.dropped, x.swept = x.dropped[n:], x.swept+n; len(x.dropped) == 0 {
		x.dropped = nil
	}
}

// Screen foresees what AddLetters would do, so that a letter that it would not keep is not written
// to the topic. For each letter it returns the id of a stored twin, or the index of the letter
// (itself, or an earlier twin) that is worth writing, or -1.
func (s *State) Screen(letters []*Letter, bounds queue.LetterBounds) (ids []string, write []int) {
	ids, write = make([]string, len(letters)), make([]int, len(letters))
	earlier := map[uint64]int{}
	for i, l := range letters {
		same, entries, bytes := s.letters.weigh(l)
		ids[i], write[i] = same, -1
		if j, ok := earlier[l.twins[0]]; ok && l.twins[0] != 0 && letters[j].fingerprint == l.fingerprint {
			write[i] = j
		} else if same == "" && s.letters.fits(entries, bytes, bounds) {
			write[i], earlier[l.twins[0]] = i, i
			bounds.MaxEntries, bounds.MaxBytes = bounds.MaxEntries-entries, bounds.MaxBytes-bytes
		}
	}
	return ids, write
}

// AddLetters returns the commands that keep letters within bounds, as queue.Store.AddLetters does.
func AddLetters(letters []*Letter, bounds queue.LetterBounds) []Command {
	head := putInt([]byte{kindAddLetters}, int64(bounds.MaxEntries), bounds.MaxBytes)
	return split(head, len(letters), func(to []byte, i int) []byte { return putLetter(to, letters[i]) })
}

func (s *State) addLetters(c *command) (ids []string) {
	bounds := queue.LetterBounds{MaxEntries: c.int(), MaxBytes: c.int64()}
	for c.more() {
		here, l := c.here(), readLetter(&c.reader)
		if c.bad {
			break
		}
		id, entries, bytes := s.letters.weigh(&l)
		if id == "" && s.letters.fits(entries, bytes, bounds) {
			id = l.ID
			s.letters.store(here, l, s.Now)
		} else {
			s.letters.drop(l.Record)
		}
		ids = append(ids, id)
	}
	return ids
}

// RemoveLetters returns the commands that remove the letters at places.
func RemoveLetters(places []Place) []Command {
	return split([]byte{kindRemoveLetters}, len(places), func(to []byte, i int) []byte { return putWord(to, places[i]) })
}

func (s *State) removeLetters(c *command) int {
	before := s.letters.live
	for c.more() {
		s.letters.discard(s.letters.at(c.place()))
	}
	return before - s.letters.live
}

// Dropped returns up to limit records that await a tombstone, and the command to write once they have one.
func (s *State) Dropped(limit int) ([]Record, Command) {
	records := slices.Clone(s.letters.dropped[:min(limit, len(s.letters.dropped))])
	return records, putInt([]byte{kindSwept}, s.letters.swept+int64(len(records)))
}

// Listed is a letter's entry in a listing.
type Listed struct {
	Letter
	Position queue.Position
	At       time.Time
	Size     int
}

// Letters returns up to limit letters after a position, and stops once they take maxBytes.
func (s *State) Letters(after queue.Position, limit int, maxBytes int64) (listed []Listed) {
	for r := range s.letters.after(s.Place(after)) {
		if len(listed) >= limit || maxBytes <= 0 {
			break
		}
		listed = append(listed, Listed{r.value, s.Position(r.place), time.UnixMilli(r.value.at), int(r.value.size)})
		maxBytes -= r.value.size
	}
	return listed
}

// HasLetter reports whether there is a letter at a position.
func (s *State) HasLetter(position queue.Position) bool {
	return s.letters.at(s.Place(position)) != nil
}

// LetterTotals returns the number of letters of each class, and the size of all.
func (s *State) LetterTotals() (map[queue.Class]int, int64) {
	return maps.Clone(s.letters.counts), s.letters.bytes
}
