package schedule

import (
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/observe"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

const ms = time.Millisecond

var delivered = Reply{Outcome: observe.Delivered}

// rig plays the owner, the store and the partner, in virtual time.
type rig struct {
	*Scheduler
	t      *testing.T
	config route.Config
	now    Time
	// partner gives the reply to a request, and how long it takes.
	partner func(sent) (Reply, time.Duration)
	// readyAfter is how long a staged job of a key takes to get ready.
	readyAfter func(key string) time.Duration
	saveTakes  time.Duration

	jobs     map[queue.Position]*queue.Job
	accepted map[queue.Position]Time
	fates    map[queue.Position]Fate
	stored   map[string]storedNote
	events   timeline[func()]
	log      []sent
}

type storedNote struct {
	queue.Note
	at Time
}

type sent struct {
	at  Time
	job *queue.Job
}

type cargo struct{ readyAt Time }

func (c *cargo) Ready(now Time) bool { return now >= c.readyAt }
func (c *cargo) Unstaged()           {}

func rate(text string) limit.Rate {
	r, err := limit.ParseRate(text)
	if err != nil {
		panic(err)
	}
	return r
}

func newRig(t *testing.T, rateText string, change func(*route.Config)) *rig {
	t.Helper()
	r := &rig{
		t: t, config: route.Default(), saveTakes: ms,
		partner:    func(sent) (Reply, time.Duration) { return delivered, ms },
		readyAfter: func(string) time.Duration { return 0 },
		jobs:       map[queue.Position]*queue.Job{}, accepted: map[queue.Position]Time{},
		fates: map[queue.Position]Fate{}, stored: map[string]storedNote{},
	}
	r.config.Name, r.config.Target, r.config.Rate = "test", "http://partner.test", rate(rateText)
	if change != nil {
		change(&r.config)
	}
	if err := r.config.Validate(); err != nil {
		t.Fatal(err)
	}
	r.crash()
	return r
}

// crash replaces the scheduler with one that knows only what the store does.
func (r *rig) crash() {
	r.events = timeline[func()]{}
	config := r.config
	r.Scheduler = New(Options{
		Config: &config, Origin: time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC), Random: rand.New(rand.NewPCG(1, 2)),
		Expired: func(t *Ticket) { r.fates[t.Position] = Fate{State: queue.DeadLettered, Reason: queue.Expired} },
		Changed: func(observe.Kind, bool, string) {},
	})
	for note := range maps.Values(r.stored) {
		if note.TTL == 0 || note.at+note.TTL > r.now {
			if err := r.Restore(r.now, note.Note, note.at); err != nil {
				r.t.Fatal(err)
			}
		}
	}
	for n := range len(r.jobs) {
		position := queue.Position{Major: uint64(n + 1)}
		if _, finished := r.fates[position]; !finished {
			r.Add(r.now, r.Describe(position, r.jobs[position], r.accepted[position]))
		}
	}
}

func (r *rig) store(notes []queue.Note) {
	for _, note := range notes {
		if r.stored[note.Name] = (storedNote{note, r.now}); len(note.Value) == 0 {
			delete(r.stored, note.Name)
		}
	}
}

func (r *rig) add(count int, job queue.Job) (last queue.Position) {
	for range count {
		last = queue.Position{Major: uint64(len(r.jobs) + 1)}
		own := job
		own.ID = last.String()
		r.jobs[last], r.accepted[last] = &own, r.now
		r.Add(r.now, r.Describe(last, &own, r.now))
	}
	return last
}

func (r *rig) run(d time.Duration) {
	r.t.Helper()
	end := r.now + d
	for spins := 0; ; spins++ {
		next := r.step()
		if next > r.now {
			spins = 0
		} else if spins > 1_000_000 {
			r.t.Fatalf("the scheduler spins at %s", r.now)
		}
		if next > end {
			r.now = end
			return
		}
		r.now = max(r.now, next)
	}
}

func (r *rig) step() Time {
	for r.events.next() <= r.now {
		r.events.pop()()
	}
	r.Advance(r.now)
	t, stageAt := r.Stage(r.now)
	if t != nil {
		c := &cargo{r.now + r.readyAfter(r.jobs[t.Position].Key)}
		if t.Cargo = c; c.readyAt > r.now {
			r.events.push(c.readyAt, func() {})
		}
	}
	if r.SaveAt() <= r.now {
		notes := r.Snapshot(r.now)
		r.events.push(r.now+r.saveTakes/2, func() { r.store(notes) })
		r.events.push(r.now+r.saveTakes, func() { r.Saved(r.now) })
	}
	t, slot := r.Due(r.now)
	if t != nil {
		request := sent{r.now, r.jobs[t.Position]}
		r.Sent(t, r.now, r.now)
		r.log = append(r.log, request)
		reply, takes := r.partner(request)
		r.events.push(r.now+takes, func() {
			if fate := r.Replied(r.now, t, reply); fate.State != queue.Queued {
				r.fates[t.Position] = fate
			}
		})
	}
	return min(stageAt, slot, r.Advance(r.now), r.SaveAt(), r.events.next())
}

func (r *rig) sentWhere(match func(*queue.Job) bool) (found []sent) {
	for _, s := range r.log {
		if match(s.job) {
			found = append(found, s)
		}
	}
	return found
}

func (r *rig) sentFor(key string) []sent {
	return r.sentWhere(func(job *queue.Job) bool { return job.Key == key })
}

func (r *rig) count(state queue.JobState) (count int) {
	for _, fate := range r.fates {
		if fate.State == state {
			count++
		}
	}
	return count
}

// fullest returns the most requests, or the most cost, in any window of a width.
func fullest(log []sent, width time.Duration, cost bool) (most float64) {
	amount := func(s sent) float64 {
		if cost {
			return s.job.Cost
		}
		return 1
	}
	first, sum := 0, 0.0
	for _, s := range log {
		for sum += amount(s); s.at-log[first].at >= width; first++ {
			sum -= amount(log[first])
		}
		most = max(most, sum)
	}
	return most
}

func between[T int | float64 | time.Duration](t *testing.T, what string, got, least, most T) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s = %v, want %v to %v", what, got, least, most)
	}
}
