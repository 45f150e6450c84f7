package owner

import (
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/schedule"
	"github.com/egressshaper/egress-shaper/shaper/internal/send"
	"github.com/egressshaper/egress-shaper/shaper/limit"
)

const (
	// These bound one fetch.
	fetchJobs  = 256
	fetchBytes = 8 << 20
	// While the queue is this short, jobs are kept as they are read, which spares them a fetch.
	cacheJobs  = 256
	cacheBytes = 1 << 20
)

// loader gets the bodies of staged jobs, in batches.
type loader struct {
	wanted   []loading
	wantedBy time.Duration
	fetching bool
	fetched  []loading

	cache      map[queue.Position]*queue.Job
	cachedSize int
}

type loading struct {
	attempt *attempt
	staging int
	entry   *queue.Entry // nil, once fetched, for a job that is no longer queued
}

func (l *loader) want(by time.Duration, a *attempt) {
	if len(l.wanted) == 0 {
		l.wantedBy = by
	}
	l.wanted = append(l.wanted, loading{attempt: a, staging: a.staging})
}

func (l *loader) hurry() { l.wantedBy = limit.Always }

// due returns when load has work to do.
func (l *loader) due() time.Duration {
	switch {
	case len(l.fetched) > 0:
		return limit.Always
	case l.fetching || len(l.wanted) == 0:
		return schedule.Never
	case len(l.wanted) >= fetchJobs:
		return limit.Always
	}
	return l.wantedBy
}

func (l *loader) keep(position queue.Position, job *queue.Job) {
	if l.cachedSize+len(job.Body) <= cacheBytes {
		kept := *job // apart from the batch that it was read in
		l.cache[position], l.cachedSize = &kept, l.cachedSize+len(job.Body)
	}
}

func (l *loader) uncache(position queue.Position) *queue.Job {
	job := l.cache[position]
	if job != nil {
		delete(l.cache, position)
		l.cachedSize -= len(job.Body)
	}
	return job
}

// load prepares a few of the fetched jobs, and starts the next fetch when it is due.
func (s *shift) load(now time.Duration) {
	l := &s.loader
	count := min(len(l.fetched), stagedPerPass)
	for _, done := range l.fetched[:count] {
		switch a := done.attempt; {
		case a.staging != done.staging:
		case done.entry == nil:
			s.scheduler.Finish(now, a.ticket)
		case done.entry.Fault != "":
			s.scheduler.Finish(now, a.ticket)
			s.deadLetter(done.entry.Position, invalidLetter(done.entry), nil)
		default:
			s.prepare(now, a, send.Message{Job: &done.entry.Job})
		}
	}
	clear(l.fetched[:count])
	l.fetched = l.fetched[count:]
	if !l.fetching && len(l.wanted) > 0 && (l.wantedBy <= now || len(l.wanted) >= fetchJobs) {
		s.fetchWanted()
	}
}

func (s *shift) fetchWanted() {
	l := &s.loader
	var batch []loading
	var positions []queue.Position
	for size := 0; len(l.wanted) > 0 && len(batch) < fetchJobs && size < fetchBytes; {
		next := l.wanted[0]
		l.wanted[0], l.wanted = loading{}, l.wanted[1:]
		if t := next.attempt.ticket; next.attempt.staging == next.staging {
			batch, positions, size = append(batch, next), append(positions, t.Position), size+t.Size()
		}
	}
	if len(batch) == 0 {
		return
	}
	l.fetching = true
	s.help("loading jobs", func() error {
		found, _, err := s.fetch(positions)
		if err != nil {
			return err
		}
		for i, position := range positions {
			batch[i].entry = found[position]
		}
		s.inbox.post(routine, func(time.Duration) { l.fetching, l.fetched = false, append(l.fetched, batch...) })
		return nil
	})
}
