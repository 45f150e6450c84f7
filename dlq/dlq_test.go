package dlq_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egressshaper/egress-shaper/dlq"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/embedded"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// desk is a route on a real store. The test plays its owner, and the store counts the letters read.
type desk struct {
	queue.Store
	t      *testing.T
	config *route.Config
	read   atomic.Int64
	woken  chan struct{}
	feed   queue.Feed
}

func (d *desk) Letters(ctx context.Context, after queue.Position, limit int) (queue.LetterPage, error) {
	page, err := d.Store.Letters(ctx, after, limit)
	d.read.Add(int64(len(page.Letters)))
	return page, err
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func atDesk(t *testing.T, change func(*route.Config), test func(*testing.T, *desk)) {
	synctest.Test(t, func(t *testing.T) {
		config := route.Default()
		config.Name, config.Target, config.MaxQueueDepth = "crm", "http://partner.test", 100
		config.Rate = limit.Rate{Count: 10, Period: time.Second}
		if change != nil {
			change(&config)
		}
		backend := must(embedded.Open(t.TempDir(), slog.New(slog.DiscardHandler), embedded.NoSync()))
		defer backend.Close()
		store := must(backend.Open(t.Context(), config.StoreOptions()))
		lease := must(store.Acquire(t.Context(), queue.Owner{Node: "a"}))
		test(t, &desk{Store: store, t: t, config: &config, woken: make(chan struct{}, 1), feed: lease.Feed()})
	})
}

// keep runs the keeper until the returned function is called.
func (d *desk) keep() (stop func()) {
	ctx, cancel := context.WithCancel(d.t.Context())
	var running sync.WaitGroup
	keeper := dlq.Keeper{Log: slog.New(slog.DiscardHandler), Current: func() (queue.Store, *route.Config) { return d, d.config }}
	running.Go(func() { keeper.Run(ctx, d.woken) })
	return func() { cancel(); running.Wait() }
}

func (d *desk) add(prefix string, n int, letter queue.Letter) {
	letters := make([]queue.Letter, n)
	for i := range letters {
		letters[i] = letter
		letters[i].Job.ID = fmt.Sprint(prefix, i)
	}
	must(d.AddLetters(d.t.Context(), letters, d.config.LetterBounds()))
}

func (d *desk) state() *queue.State { return new(must(d.State(d.t.Context(), d.config.Bounds()))) }

// drain finishes jobs in one way until none comes, and returns them and the greatest depth.
func (d *desk) drain(state queue.JobState) (jobs []queue.Job, deepest int) {
	for {
		select {
		case d.woken <- struct{}{}:
		default:
		}
		time.Sleep(2 * time.Second)
		depth := d.state().Depth
		if deepest = max(deepest, depth); depth == 0 {
			return jobs, deepest
		}
		var done []queue.Settlement
		for _, e := range must(d.feed.Next(d.t.Context(), 1000)).Entries {
			s := queue.Settlement{Position: e.Position, ID: e.Job.ID, Fingerprint: e.Job.Fingerprint(), State: state}
			if state == queue.DeadLettered {
				s.Letter = &queue.Letter{Reason: queue.Rejected, Class: queue.Failed, Job: e.Job}
			}
			jobs, done = append(jobs, e.Job), append(done, s)
		}
		if err := d.Settle(d.t.Context(), done); err != nil {
			d.t.Fatal(err)
		}
	}
}

var (
	refused  = queue.Letter{Reason: queue.Overflow, Class: queue.Refused}
	deferred = queue.Letter{Reason: queue.Overflow, Class: queue.Deferred, Job: queue.Job{Delay: time.Hour}}
	rejected = queue.Letter{Reason: queue.Rejected, Class: queue.Failed, Job: queue.Job{Delay: time.Hour}}
	unknown  = queue.Letter{Reason: queue.Unknown, Class: queue.Failed}
)

func TestListShowAndPurge(t *testing.T) {
	atDesk(t, nil, func(t *testing.T, d *desk) {
		ctx, filter := t.Context(), dlq.Filter{Reason: queue.Rejected}
		d.add("a", 3, rejected)
		d.add("r", 2500, refused)
		d.add("b", 3, rejected)
		var pages [][]string
		for cursor := ""; len(pages) == 0 || cursor != ""; {
			page := must(dlq.List(ctx, d, filter, cursor, 2))
			var ids []string
			for _, l := range page.Letters {
				ids = append(ids, l.Job.ID)
			}
			pages, cursor = append(pages, ids), page.Next
		}
		if got := fmt.Sprint(pages); got != "[[a0 a1] [a2 b0] [b1 b2]]" {
			t.Errorf("pages %s", got)
		}
		must(d.Append(ctx, []queue.Submission{{Job: queue.Job{ID: "b1"}}}, d.config.Bounds()))
		for _, id := range []string{"a0", "r7", "b1"} {
			if l := must(dlq.Show(ctx, d, d.config.Bounds(), id)); l.Job.ID != id {
				t.Errorf("show %s gave %s", id, l.Job.ID)
			}
		}
		if _, err := dlq.Show(ctx, d, d.config.Bounds(), "nobody"); !errors.Is(err, queue.ErrNotFound) {
			t.Errorf("show of an unknown id: %v", err)
		}
		for _, step := range []struct {
			filter dlq.Filter
			want   int
		}{{dlq.Filter{Reason: queue.Rejected, IDs: []string{"a1", "r1"}}, 1}, {filter, 5}, {dlq.Filter{}, 2500}} {
			if got := must(dlq.Purge(ctx, d, d.config.Bounds(), step.filter)); got != step.want {
				t.Errorf("purge %v took %d, want %d", step.filter, got, step.want)
			}
		}
	})
}

func TestBadRequestsNameTheField(t *testing.T) {
	atDesk(t, nil, func(t *testing.T, d *desk) {
		d.add("a", 1, rejected)
		_, reason := dlq.List(t.Context(), d, dlq.Filter{Reason: "overflw"}, "", 0)
		_, cursor := dlq.List(t.Context(), d, dlq.Filter{}, "x", 0)
		_, size := dlq.List(t.Context(), d, dlq.Filter{}, "", dlq.MaxPage+1)
		_, ids := dlq.Purge(t.Context(), d, d.config.Bounds(), dlq.Filter{IDs: []string{}})
		for field, err := range map[string]error{"reason": reason, "cursor": cursor, "limit": size, "ids": ids} {
			if got, ok := errors.AsType[*queue.FieldError](err); !ok || got.Field != field {
				t.Errorf("%s: %v", field, err)
			}
		}
		if dlq.Count(d.state()) != 1 {
			t.Error("an empty list of ids purged a letter")
		}
	})
}

func TestWhatAReplayTakes(t *testing.T) {
	atDesk(t, nil, func(t *testing.T, d *desk) {
		defer d.keep()()
		d.add("refused", 2, refused)
		d.add("deferred", 1, deferred)
		d.add("garbage", 1, queue.Letter{Reason: queue.Invalid, Class: queue.Failed, Unreadable: true})
		d.add("secret", 1, queue.Letter{Reason: queue.Invalid, Class: queue.Failed, Job: queue.Job{Headers: []queue.Header{{Name: "Cookie", Value: "c"}}}})
		d.add("unknown", 1, unknown)
		d.add("rejected", 1, rejected)
		for _, step := range []struct {
			filter      dlq.Filter
			ids, detail string
		}{
			{dlq.Filter{}, "deferred0 rejected0", "2 cannot be replayed"},
			{dlq.Filter{IDs: []string{"refused1", "nobody"}}, "refused1", "1 of the ids"},
			{dlq.Filter{IDs: []string{"garbage0"}}, "", "not a job"},
			{dlq.Filter{Reason: queue.Unknown}, "unknown0", ""},
			{dlq.Filter{Reason: queue.Overflow}, "refused0", ""},
		} {
			answer := must(dlq.Replay(t.Context(), d, d.config, step.filter))
			jobs, _ := d.drain(queue.Delivered)
			var ids []string
			for _, job := range jobs {
				if ids = append(ids, job.ID); job.Delay != 0 {
					t.Errorf("%s kept its delay", job.ID)
				}
			}
			if strings.Join(ids, " ") != step.ids || answer.Letters != len(ids) || !strings.Contains(answer.Detail, step.detail) {
				t.Errorf("replay %v queued %v and answered %+v", step.filter, ids, answer)
			}
		}
	})
}

func TestReplayOutlivesItsKeeperAndEndsWhenJobsFailAgain(t *testing.T) {
	atDesk(t, nil, func(t *testing.T, d *desk) {
		d.add("a", 1500, rejected)
		d.add("r", 3000, refused)
		d.add("b", 1500, rejected)
		must(dlq.Replay(t.Context(), d, d.config, dlq.Filter{}))
		must(dlq.Replay(t.Context(), d, d.config, dlq.Filter{}))
		if n := dlq.Pending(d.state()); n != 1 {
			t.Errorf("the same replay twice made %d orders", n)
		}
		stop := d.keep()
		time.Sleep(time.Second)
		stop()
		d.read.Store(0)
		defer d.keep()()
		jobs, deepest := d.drain(queue.DeadLettered)
		if len(jobs) != 3000 || deepest >= d.config.Bounds().On || dlq.Pending(d.state()) != 0 {
			t.Errorf("%d jobs came back, to a depth of %d, and %d orders are left", len(jobs), deepest, dlq.Pending(d.state()))
		}
		if read := d.read.Load(); read > 10_000 { // the replay passes over 6000, and retention over 3000
			t.Errorf("read %d letters", read)
		}
	})
}

func TestAutoReplayTakesOnlyDeferredOverflow(t *testing.T) {
	auto := func(c *route.Config) { c.DeadLetterQueue.AutoReplay, c.OverflowAction = true, route.DeadLetter }
	atDesk(t, auto, func(t *testing.T, d *desk) {
		d.add("r", 10, refused)
		d.add("d", 200, deferred)
		d.add("f", 10, rejected)
		time.Sleep(20 * time.Minute)
		defer d.keep()()
		jobs, deepest := d.drain(queue.Delivered)
		if len(jobs) != 200 || deepest >= d.config.Bounds().On || dlq.Count(d.state()) != 20 {
			t.Fatalf("%d jobs came back, to a depth of %d, leaving %v", len(jobs), deepest, d.state().Letters)
		}
		if delay := jobs[0].Delay.Round(time.Minute); delay != 40*time.Minute {
			t.Errorf("a delay of an hour, 20 minutes on, is %v", delay)
		}
	})
}

func TestRetention(t *testing.T) {
	hours := func(auto bool) func(*route.Config) {
		return func(c *route.Config) {
			c.DeadLetterQueue.RetentionHours, c.DeadLetterQueue.AutoReplay = new(2.0), auto
		}
	}
	for name, c := range map[string]struct {
		config func(*route.Config)
		lasts  time.Duration
		left   []int // refused, deferred, failed
	}{
		"default":     {nil, 24 * time.Hour, []int{0, 1200, 1200}},
		"two hours":   {hours(false), 2 * time.Hour, []int{0, 0, 0}},
		"auto_replay": {hours(true), 2 * time.Hour, []int{0, 1200, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			atDesk(t, c.config, func(t *testing.T, d *desk) {
				must(d.Append(t.Context(), make([]queue.Submission, 100), d.config.Bounds())) // no room for a replay
				defer d.keep()()
				d.add("f", 1200, rejected)
				d.add("d", 1200, deferred)
				d.add("r", 1200, refused)
				time.Sleep(c.lasts - time.Second)
				if n := dlq.Count(d.state()); n != 3600 {
					t.Errorf("%d letters are left just before they are due", n)
				}
				time.Sleep(3 * time.Second)
				left := d.state().Letters
				if got := []int{left[queue.Refused], left[queue.Deferred], left[queue.Failed]}; !slices.Equal(got, c.left) {
					t.Errorf("left %v, want %v", got, c.left)
				}
				if read := d.read.Load(); read > 3600+1000+int64(c.lasts/time.Minute) {
					t.Errorf("read %d letters", read)
				}
			})
		})
	}
}

func TestALetterThatWaitsForItsReplayDoesNotExpire(t *testing.T) {
	atDesk(t, func(c *route.Config) { c.DeadLetterQueue.RetentionHours = new(0.01) }, func(t *testing.T, d *desk) {
		must(d.Append(t.Context(), make([]queue.Submission, 100), d.config.Bounds()))
		d.add("f", 5, rejected)
		must(dlq.Replay(t.Context(), d, d.config, dlq.Filter{}))
		defer d.keep()()
		time.Sleep(5 * time.Minute)
		if jobs, _ := d.drain(queue.Delivered); len(jobs) != 105 {
			t.Errorf("%d jobs were sent, want 105", len(jobs))
		}
	})
}
