package api

import (
	"sync"
	"time"

	"github.com/egressshaper/egress-shaper/shaper"
)

// sleepers counts, by route, the calls that wait outside its owner: in a delay, or for there to be one.
type sleepers struct {
	mu     sync.Mutex
	counts map[string]int
}

func (s *sleepers) add(route string, n int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.counts == nil {
		s.counts = map[string]int{}
	}
	if s.counts[route] += n; s.counts[route] == 0 {
		delete(s.counts, route)
	}
	return s.counts[route]
}

func (s *sleepers) wait(r *request, pause time.Duration) error {
	config := r.route.Config()
	defer s.add(config.Name, -1)
	if s.add(config.Name, 1) > config.MaxWaiting {
		return shaper.ErrTooManyWaiting
	}
	select {
	case <-time.After(pause):
		return nil
	case <-r.Context().Done():
		return r.Context().Err()
	}
}
