package batch

import (
	"context"
	"sync"
	"time"
)

const (
	showEvery = 200 * time.Millisecond
	// rateSpan is how far back the rate looks, or further where that holds under rateRows.
	rateSpan = 10 * time.Second
	rateRows = 10
)

// Progress is a batch at one moment.
type Progress struct {
	// Total is -1 for a stream that has not ended.
	Total int
	Tally
	// Rate is the rows finished in a second, of late. Left is zero where it is not known.
	Rate float64
	Left time.Duration
	// Hold is what keeps the batch from going at its rate, if anything, and Detail says more.
	Hold, Detail string
}

// speedometer keeps the moments at which the count of finished rows rose.
type speedometer []mark

type mark struct {
	at   time.Time
	done int
}

func (m *speedometer) rate(now time.Time, done int) float64 {
	marks := *m
	if len(marks) == 0 || marks[len(marks)-1].done != done {
		marks = append(marks, mark{now, done})
	}
	for len(marks) > 1 && now.Sub(marks[1].at) > rateSpan && done-marks[1].done >= rateRows {
		marks = marks[1:]
	}
	*m = marks
	// The count has no rate yet at its first rise, and between slow rows it has not slowed.
	first, last := marks[min(1, len(marks)-1)], marks[len(marks)-1]
	if last == first {
		return 0
	}
	rows, span := float64(last.done-first.done), last.at.Sub(first.at).Seconds()
	return rows / max(span, now.Sub(first.at).Seconds()-span/rows)
}

// watch shows the progress and syncs it, until the function that it returns is called.
// A failure to sync goes to abort.
func (s *session) watch(ctx context.Context, abort func(error), explain func(context.Context, *Progress)) (stop func() error) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		var meter speedometer
		ticker, synced := time.NewTicker(showEvery), s.snapshot().Done()
		defer ticker.Stop()
		meter.rate(time.Now(), synced)
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			p := s.snapshot()
			if p.Rate = meter.rate(time.Now(), p.Done()); p.Rate > 0 && p.Total >= 0 {
				p.Left = seconds(float64(p.Total-p.Done()) / p.Rate)
			}
			if p.Done() != synced {
				if err := s.sync(); err != nil {
					abort(err)
				}
				synced = p.Done()
			}
			explain(ctx, &p)
			s.Audience.Show(p)
		}
	})
	return func() error {
		cancel()
		watching.Wait()
		return s.sync()
	}
}

func (s *session) snapshot() Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Progress{Total: s.summary.Total, Tally: s.summary.Tally}
}
