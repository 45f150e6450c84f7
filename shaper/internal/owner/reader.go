package owner

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/schedule"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	readJobs = 1024
	// indexJobs bounds the work done between two sends.
	indexJobs = 128
	// Of a backlog that has passed no depth bound, the owner holds this many more jobs than the bound.
	surplusJobs = 100_000
	// fullPause is how often it then looks for room, and at the board.
	fullPause = 100 * time.Millisecond
	// letterOverhead is about what a letter takes beyond its body.
	letterOverhead = 512
)

// arrival is an entry of the log, judged as far as can be done off the pacer's goroutine.
type arrival struct {
	entry *queue.Entry
	job   schedule.Job
}

// read follows the route's log into the scheduler.
func (s *shift) read() error {
	feed, checker := s.lease.Feed(), s.config.Checker()
	for {
		if int(s.depth.Load()) >= s.config.MaxQueueDepth+surplusJobs {
			if s.boardDue.raise(); !sleep(s.ctx, fullPause) {
				return nil
			}
			continue
		}
		batch, err := feed.Next(s.ctx, readJobs)
		if err != nil {
			return err
		}
		clock := storeClock{batch.Now, s.now()}
		if batch.Woken {
			s.boardDue.raise()
		}
		room, err := s.letterRoom(batch.Entries)
		if err != nil {
			return err
		}
		before := room
		arrivals := s.screen(batch.Entries, checker, clock)
		for part := range slices.Chunk(arrivals, indexJobs) {
			if !s.ask(routine, func(now time.Duration) { s.index(now, part, clock, &room) }) {
				return nil
			}
		}
		if room != before || len(arrivals) < len(batch.Entries) {
			// Letters are counted, and kept from piling up in memory, by storing them first.
			if err := s.settler.flush(s.ctx, storeTimeout); err != nil {
				return err
			}
		}
	}
}

// screen makes letters of the entries that the route can never send, and describes the others.
func (s *shift) screen(entries []queue.Entry, checker *route.Checker, clock storeClock) []arrival {
	arrivals := make([]arrival, 0, len(entries))
	for i := range entries {
		entry := &entries[i]
		var err error
		switch {
		case entry.Fault != "":
			s.deadLetter(entry.Position, invalidLetter(entry), nil)
			continue
		case entry.Direct:
			err = checker.CheckStored(&entry.Job)
		default:
			// The config may have changed since the job was accepted, but its size was accepted for good.
			if err = checker.Check(&entry.Job); errors.Is(err, route.ErrTooLarge) {
				err = nil
			}
		}
		if err != nil {
			s.deadLetter(entry.Position, queue.Letter{Reason: queue.Invalid, Job: entry.Job, Error: err.Error()}, nil)
			continue
		}
		arrivals = append(arrivals, arrival{entry, s.scheduler.Describe(entry.Position, &entry.Job, clock.local(entry.At))})
	}
	return arrivals
}

func invalidLetter(entry *queue.Entry) queue.Letter {
	return queue.Letter{Reason: queue.Invalid, Job: entry.Job, Unreadable: true, Error: entry.Fault}
}

// letterRoom returns the room among the letters for direct entries that overflow. It asks the
// store only where some may.
func (s *shift) letterRoom(entries []queue.Entry) (queue.LetterBounds, error) {
	bounds, most := s.config.Bounds(), s.config.MaxQueueDepth
	if bounds.PerKey > 0 {
		most = min(most, bounds.PerKey)
	}
	if s.config.SourceTopic != "" || int(s.depth.Load())+len(entries) <= most ||
		!slices.ContainsFunc(entries, func(entry queue.Entry) bool { return entry.Direct }) {
		return queue.LetterBounds{}, nil
	}
	ctx, cancel := context.WithTimeout(s.ctx, storeTimeout)
	defer cancel()
	state, err := s.store.State(ctx, bounds)
	room := s.config.LetterBounds()
	room.MaxBytes -= state.LetterBytes
	for _, count := range state.Letters {
		room.MaxEntries -= count
	}
	return room, err
}

// index hands entries to the scheduler.
func (s *shift) index(now time.Duration, arrivals []arrival, clock storeClock, room *queue.LetterBounds) {
	for _, next := range arrivals {
		entry := next.entry
		switch {
		case entry.Progress != nil || s.busyAtStart[entry.Position]:
			s.inherit(now, next, clock)
		case s.cancelledAtStart[entry.Position]:
			s.cancelled(entry)
		case entry.Direct && s.overflows(&entry.Job, room):
			letter := queue.Letter{Reason: queue.Overflow, Class: queue.Deferred, Job: entry.Job, Error: "the queue was full"}
			s.deadLetter(entry.Position, letter, nil)
		default:
			if s.scheduler.Depth() < cacheJobs && entry.Job.Delay == 0 {
				s.loader.keep(entry.Position, &entry.Job)
			}
			s.scheduler.Add(now, next.job)
		}
	}
	s.depth.Store(int64(s.scheduler.Depth()))
}

// overflows reports whether a job that has passed no admission becomes a letter, and takes the room for it.
func (s *shift) overflows(job *queue.Job, room *queue.LetterBounds) bool {
	size := int64(len(job.Body) + letterOverhead)
	if room.MaxEntries <= 0 || room.MaxBytes < size {
		return false
	}
	keyDepth := 0
	if job.Key != "" {
		keyDepth = s.scheduler.KeyDepth(job.Key)
	}
	if s.config.Bounds().Judge(&queue.Submission{Job: *job}, s.scheduler.Depth(), keyDepth, false) == queue.Admitted {
		return false
	}
	room.MaxEntries, room.MaxBytes = room.MaxEntries-1, room.MaxBytes-size
	return true
}

func (s *shift) cancelled(entry *queue.Entry) {
	s.loader.uncache(entry.Position)
	s.finish(entry.Position, &observe.Finished{Job: entry.Job, State: queue.Cancelled}, s.boardDue.raise)
}
