package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// The shaper admits a batch in chunks of these sizes. Within one chunk a refusal for lack of room
// also meets every later job of its lane, so sending one chunk at a time keeps the order.
const (
	ChunkJobs  = 1000
	ChunkBytes = 4 << 20
)

// lane is a run of jobs whose order is kept.
type lane struct {
	key      string
	priority queue.Priority
}

// sender is a Producer's goroutine.
type sender struct {
	client   *Client
	route    string
	producer *Producer

	waiting []*entry
	// held is until when each lane that was refused waits.
	held map[lane]time.Time
	// room is how many jobs the route last said that it takes before it pushes back.
	room int
	// While there is no room the sender asks again at askAt.
	askAt time.Time
	asks  backoff
}

func (s *sender) run(ctx context.Context) {
	defer close(s.producer.done)
	s.held = map[lane]time.Time{}
	for {
		var last bool
		s.waiting, last = s.producer.take(s.waiting)
		err := context.Cause(ctx)
		if err == nil && len(s.waiting) > 0 {
			err = s.step(ctx)
		}
		if err != nil {
			// Later jobs fail too: were they sent, they would overtake those that failed.
			for _, e := range s.waiting {
				s.producer.finish(e, Receipt{}, err)
			}
			s.waiting = nil
		}
		if len(s.waiting) == 0 {
			if last {
				return
			}
			<-s.producer.wake
		}
	}
}

// step sends a batch, or else waits for a reason to think that it could.
func (s *sender) step(ctx context.Context) error {
	now := time.Now()
	maps.DeleteFunc(s.held, func(_ lane, until time.Time) bool { return !until.After(now) })
	if s.room <= 0 && !s.askAt.After(now) {
		if err := s.client.persist(ctx, func() error { return s.askRoom(ctx) }); err != nil {
			return err
		}
	}
	if batch := s.pick(); len(batch) > 0 {
		return s.send(ctx, batch)
	}
	if len(s.waiting) == 0 {
		return nil
	}
	times := slices.Collect(maps.Values(s.held))
	if s.room <= 0 {
		times = append(times, s.askAt)
	}
	select {
	case <-time.After(time.Until(slices.MinFunc(times, time.Time.Compare))):
	case <-ctx.Done():
	case <-s.producer.wake:
		time.Sleep(time.Millisecond) // lets jobs gather, since pick passes over all that are held
	}
	return nil
}

// pick moves the jobs that may go now out of waiting.
func (s *sender) pick() []*entry {
	var batch []*entry
	size := 0
	s.waiting = slices.DeleteFunc(s.waiting, func(e *entry) bool {
		if len(batch) == ChunkJobs || size >= ChunkBytes {
			return false
		}
		if e.abandoned.Load() {
			s.producer.finish(e, Receipt{}, context.Canceled)
			return true
		}
		if _, held := s.held[e.lane]; held || len(batch) >= s.room && e.lane.priority < queue.High {
			return false
		}
		batch, size = append(batch, e), size+len(e.line)
		return true
	})
	return batch
}

// send finishes the jobs of a batch, but for those that go back to the front of waiting.
func (s *sender) send(ctx context.Context, batch []*entry) error {
	var again []*entry
	err := s.client.persist(ctx, func() error {
		receipts, err := s.post(ctx, batch)
		if err != nil {
			return err
		}
		var unanswered []*entry
		for i, r := range receipts {
			switch e := batch[i]; r.Reason {
			case ErrUnavailable, ErrBusy:
				unanswered, err = append(unanswered, e), r.Err()
			case ErrOverflow, ErrBackpressure, ErrIngressLimit, ErrStoreFull:
				if r.State == Refused {
					again = append(again, e)
					s.hold(e.lane, r.RetryAfter)
					continue
				}
				fallthrough
			default:
				s.producer.finish(e, r, r.Err())
			}
		}
		batch = unanswered
		return err
	})
	s.waiting = slices.Insert(s.waiting, 0, append(again, batch...)...)
	return err
}

// hold keeps a lane back for the wait that its first refused job was given.
func (s *sender) hold(l lane, seconds int) {
	if _, held := s.held[l]; !held {
		s.held[l] = time.Now().Add(time.Duration(max(seconds, 1)) * time.Second)
	}
}

// post makes one request. Every job has an id, so it is safe to repeat.
func (s *sender) post(ctx context.Context, batch []*entry) ([]Receipt, error) {
	lines := make([][]byte, len(batch))
	for i, e := range batch {
		lines[i] = e.line
	}
	header, answer, err := s.client.exchange(ctx, http.MethodPost, routePath(s.route, "jobs")+"?overflow=refuse", "application/x-ndjson", bytes.Join(lines, nil))
	if err != nil {
		return nil, err
	}
	receipts := make([]Receipt, len(batch))
	decoder := json.NewDecoder(bytes.NewReader(answer))
	for i := range receipts {
		if err := decoder.Decode(&receipts[i]); err != nil || receipts[i].Status == 0 {
			return nil, s.client.notShaper(fmt.Errorf("it has no receipt for job %d of %d", i+1, len(batch)))
		}
	}
	s.learn(header)
	return receipts, nil
}

func (s *sender) askRoom(ctx context.Context) error {
	header, _, err := s.client.exchange(ctx, http.MethodGet, routePath(s.route, "backpressure"), "", nil)
	if err != nil && !errors.Is(err, ErrBackpressure) {
		return err
	}
	s.learn(header)
	return nil
}

func (s *sender) learn(header http.Header) {
	room, err := strconv.Atoi(header.Get(HeaderRoom))
	if err != nil {
		room = 1 // the shaper does not know, so one job finds out
	}
	if s.room = room; room > 0 {
		s.asks = backoff{}
	} else {
		s.askAt = time.Now().Add(s.asks.next())
	}
}
