package api

import "time"

var Description = description

func (s *Server) SetPatience(patience time.Duration) { s.patience = patience }

func (s *Server) Budget(limit, used int64) {
	s.bodies.limit = limit
	s.bodies.used.Store(used)
}

func (s *Server) BudgetUsed() int64 { return s.bodies.used.Load() }

func (s *Server) Patterns() (patterns []string) {
	for _, e := range s.endpoints() {
		patterns = append(patterns, e.pattern)
	}
	return patterns
}

func Reasons() (reasons []string) {
	for reason := range statuses {
		reasons = append(reasons, string(reason))
	}
	return reasons
}
