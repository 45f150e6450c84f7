package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"
	"unique"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/journal"
)

// letterKey is unique to the record, so that compaction removes it only after its tombstone.
// It names the route because several may share a topic.
func (r *replica) letterKey(record journal.Record) []byte {
	return fmt.Appendf(nil, "%s/%016x", r.route, record.Token)
}

// encodeLetters returns each letter's part in the index, and its JSON.
func (s *store) encodeLetters(letters []*queue.Letter) ([]*journal.Letter, [][]byte) {
	summaries, values := make([]*journal.Letter, len(letters)), make([][]byte, len(letters))
	for i, given := range letters {
		l := *given
		l.At = s.clock.now().Truncate(time.Millisecond)
		values[i] = l.AppendJSON(make([]byte, 0, len(l.Job.Body)+512))
		summaries[i] = new(journal.Summarize(&l, len(values[i])))
	}
	return summaries, values
}

// storeLetters writes letters to the dead-letter topic, and notes in each summary where it went.
func (s *store) storeLetters(ctx context.Context, summaries []*journal.Letter, values [][]byte) error {
	topic := unique.Make(s.letterTopic)
	for len(values) > 0 {
		records := make([]broker.Record, fitting(values, journal.FrameBytes, func(value []byte) int { return len(value) }))
		// Each attempt has keys of its own. One that the broker stored late would otherwise
		// have compaction delete the records of the attempt that counts.
		first, err := s.client.ProduceAnew(ctx, broker.Partition{Topic: s.letterTopic}, func() []broker.Record {
			for i := range records {
				summaries[i].Record = journal.Record{Topic: topic, Token: rand.Uint64()}
				records[i] = broker.Record{Key: s.letterKey(summaries[i].Record), Value: values[i]}
			}
			return records
		})
		if err != nil {
			s.mend(ctx, err)
			return err
		}
		for i := range records {
			summaries[i].Offset = first + int64(i)
		}
		summaries, values = summaries[len(records):], values[len(records):]
	}
	return nil
}

func (s *store) AddLetters(ctx context.Context, letters []queue.Letter, bounds queue.LetterBounds) ([]string, error) {
	given := make([]*queue.Letter, len(letters))
	for i := range letters {
		given[i] = &letters[i]
	}
	summaries, values := s.encodeLetters(given)
	if err := s.catchUp(ctx); err != nil {
		return nil, err
	}
	var ids []string
	var write []int
	s.view(func(state *journal.State) { ids, write = state.Screen(summaries, bounds) })
	// Those worth writing move to the front, and write follows them there.
	n := 0
	for i, j := range write {
		if j == i {
			summaries[n], values[n], write[i] = summaries[i], values[i], n
			n++
		} else if j >= 0 {
			write[i] = write[j]
		}
	}
	if n == 0 {
		return ids, nil
	}
	if err := s.storeLetters(ctx, summaries[:n], values[:n]); err != nil {
		return nil, err
	}
	results, err := s.write(ctx, bulk, journal.AddLetters(summaries[:n], bounds)...)
	if err != nil {
		return nil, err
	}
	var kept []string
	for _, result := range results {
		kept = append(kept, result.IDs...)
	}
	for i, j := range write {
		if j >= 0 {
			ids[i] = kept[j]
		}
	}
	return ids, nil
}

func (s *store) Letters(ctx context.Context, after queue.Position, limit int) (queue.LetterPage, error) {
	for {
		if err := s.catchUp(ctx); err != nil {
			return queue.LetterPage{}, err
		}
		var listed []journal.Listed
		s.view(func(state *journal.State) { listed = state.Letters(after, limit, pageBytes) })
		letters, err := s.readLetters(ctx, listed)
		if err != nil {
			return queue.LetterPage{}, err
		}
		s.view(func(state *journal.State) {
			letters = slices.DeleteFunc(letters, func(l queue.Letter) bool { return !state.HasLetter(l.Position) })
		})
		if len(letters) > 0 || len(listed) == 0 {
			return queue.LetterPage{Letters: letters, Now: s.clock.now()}, nil
		}
	}
}

var errLetterGone = errors.New("its record is no longer in the dead-letter topic")

// readLetters gives a stand-in for a letter that cannot be read, so that it can still be purged.
func (s *store) readLetters(ctx context.Context, listed []journal.Listed) ([]queue.Letter, error) {
	topics := map[unique.Handle[string]]map[int64]int{}
	size := 0
	for i, l := range listed {
		if topics[l.Topic] == nil {
			topics[l.Topic] = map[int64]int{}
		}
		topics[l.Topic][l.Offset], size = i, size+l.Size
	}
	values := make([][]byte, len(listed))
	for topic, wanted := range topics {
		err := s.client.Pick(ctx, broker.Partition{Topic: topic.Value()}, slices.Collect(maps.Keys(wanted)), size, func(record broker.Record) {
			if i, ok := wanted[record.Offset]; ok && bytes.Equal(record.Key, s.letterKey(listed[i].Record)) {
				values[i] = bytes.Clone(record.Value)
			}
		})
		if err != nil && !s.topicGone(ctx, topic.Value(), err) {
			return nil, err
		}
	}
	letters := make([]queue.Letter, len(listed))
	for i, l := range listed {
		err := errLetterGone
		if values[i] != nil {
			letters[i], err = queue.ParseLetter(values[i])
		}
		if errors.Is(err, queue.ErrNewerFormat) {
			return nil, fmt.Errorf("kafka: topic %s: %w", l.Topic.Value(), err)
		} else if err != nil {
			letters[i] = queue.DamagedLetter(s.route, l.ID, values[i], err)
		}
		letters[i].Position, letters[i].At = l.Position, l.At
	}
	return letters, nil
}

// topicGone reports whether err came of a topic that has been deleted, as that of an earlier routing_key may be.
func (r *replica) topicGone(ctx context.Context, topic string, err error) bool {
	if !errors.Is(err, broker.ErrNoTopic) {
		return false
	}
	cluster, err := r.client.Describe(ctx, []string{topic})
	return err == nil && cluster.Topics[topic] == nil
}

func (s *store) RemoveLetters(ctx context.Context, positions []queue.Position) (int, error) {
	places := make([]journal.Place, len(positions))
	s.view(func(state *journal.State) {
		for i, position := range positions {
			places[i] = state.Place(position)
		}
	})
	results, err := s.write(ctx, bulk, journal.RemoveLetters(places)...)
	removed := 0
	for _, result := range results {
		removed += result.Removed
	}
	return removed, err
}
