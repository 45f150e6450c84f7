package ingress_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/internal/ingress"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

var start = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

func perSecond(n float64) limit.Rate { return limit.Rate{Count: n, Period: time.Second} }

// load says how many jobs reach a node in a millisecond.
type load func(node, ms int, random *rand.Rand) int

func steady(rates ...float64) load {
	return func(node, _ int, random *rand.Rand) int { return int(rates[node]/1000 + random.Float64()) }
}

// admitted runs ten seconds of a three-node load, spread over so many gates, as the engine drives them.
func admitted(config route.IngressLimit, nodes int, offer load) (total, offered int) {
	random, board := rand.New(rand.NewPCG(1, 2)), map[string]queue.Note{}
	gates, next := make([]*ingress.Gate, nodes), make([]time.Duration, nodes)
	for i := range gates {
		gates[i] = ingress.New(fmt.Sprint(i), &config, start)
	}
	for ms := range 10_000 {
		elapsed := time.Duration(ms) * time.Millisecond
		now := start.Add(elapsed)
		for node := range 3 {
			if jobs := offer(node, ms, random); jobs > 0 {
				total, offered = total+gates[node%nodes].Take(now, "p", jobs).Admitted, offered+jobs
			}
		}
		for i, gate := range gates {
			if elapsed < next[i] {
				continue
			}
			if note, changed := gate.Note(now); changed {
				note.At = now
				board[note.Name] = note
			}
			gate.Hear(now, &queue.State{Now: now, Board: slices.Collect(maps.Values(board))})
			next[i] = elapsed + ingress.BusyPeriod + time.Duration(i)*7*time.Millisecond
		}
	}
	return total, offered
}

func TestThreeNodesAdmitWhatOneWould(t *testing.T) {
	loads := map[string]load{
		"even":        steady(1000, 1000, 1000),
		"just over":   steady(200, 200, 200),
		"uneven":      steady(2700, 270, 30),
		"one busy":    steady(3000, 0, 0),
		"under":       steady(200, 80, 20),
		"flood":       steady(50_000, 50_000, 50_000),
		"moving":      func(node, ms int, _ *rand.Rand) int { return 2 * boolean(ms/3400 == node) },
		"in turn":     func(node, ms int, _ *rand.Rand) int { return 400 * boolean(ms%900 == 300*node) },
		"all at once": func(_, ms int, _ *rand.Rand) int { return 200 * boolean(ms%250 == 0) },
	}
	configs := map[string]route.IngressLimit{
		"token bucket": {Rate: perSecond(500), Burst: 1000},
		"small burst":  {Rate: perSecond(500), Burst: 50, Per: route.PerProducer},
		"fixed":        {Rate: perSecond(500), Algorithm: limit.FixedWindow},
		"log":          {Rate: perSecond(500), Algorithm: limit.SlidingWindowLog},
		"counter":      {Rate: perSecond(500), Algorithm: limit.SlidingWindowCounter},
		"leaky":        {Rate: perSecond(50), Algorithm: limit.LeakyBucket},
		"slow":         {Rate: perSecond(5)},
		"slow fixed":   {Rate: perSecond(5), Algorithm: limit.FixedWindow},
	}
	for limitName, config := range configs {
		for loadName, offer := range loads {
			one, _ := admitted(config, 1, offer)
			three, _ := admitted(config, 3, offer)
			// Batches that are larger than the burst leave one node short of the limit, and three less so.
			most := math.Max(float64(one), 10*config.Rate.Count)
			least := 0.9 * float64(one)
			if loadName == "in turn" {
				least /= 2 // each node keeps a share for rivals that have already had their turn
			}
			if float64(three) < least || float64(three) > 1.1*most {
				t.Errorf("%s, %s: three nodes admitted %d, and one %d", limitName, loadName, three, one)
			}
		}
	}
}

func boolean(b bool) int {
	if b {
		return 1
	}
	return 0
}

func TestNothingIsRefusedUnderTheLimit(t *testing.T) {
	if got, offered := admitted(route.IngressLimit{Rate: perSecond(500)}, 3, steady(300, 50, 2)); got != offered {
		t.Errorf("admitted %d of %d", got, offered)
	}
}

func TestOneNodeIsExact(t *testing.T) {
	gate := ingress.New("a", &route.IngressLimit{Rate: perSecond(5), Burst: 10}, start)
	grant := gate.Take(start, "", 20)
	if grant.Admitted != 10 || grant.Limit != 10 || grant.Remaining != 0 || grant.Reset != 2*time.Second {
		t.Errorf("a burst of 20 got %+v", grant)
	}
	if first, last := grant.Wait(0).Round(time.Millisecond), grant.Wait(9).Round(time.Millisecond); first != 200*time.Millisecond || last != 2*time.Second {
		t.Errorf("the refused may return from %v to %v", first, last)
	}
	if got := gate.Take(start.Add(time.Second), "", 20).Admitted; got != 5 {
		t.Errorf("a second later %d passed, want 5", got)
	}
}

func TestScope(t *testing.T) {
	for scope, want := range map[route.Scope]int{route.PerProducer: 3, route.PerRoute: 0} {
		gate := ingress.New("a", &route.IngressLimit{Rate: perSecond(3), Per: scope}, start)
		gate.Take(start, "billing", 3)
		if got := gate.Take(start, "search", 3).Admitted; got != want {
			t.Errorf("per %s: a second producer got %d, want %d", scope, got, want)
		}
	}
}

func TestReconfiguringGivesNoFreshBurst(t *testing.T) {
	gate := ingress.New("a", &route.IngressLimit{Rate: perSecond(10)}, start)
	gate.Take(start, "", 10)
	gate.Reconfigure(&route.IngressLimit{Rate: perSecond(12)}, start)
	if got := gate.Take(start, "", 10).Admitted; got != 2 {
		t.Errorf("admitted %d, want the 2 that were added", got)
	}
}

func TestAnIdleNodeFollowsALongQuota(t *testing.T) {
	config := &route.IngressLimit{Rate: limit.Rate{Count: 1000, Period: 24 * time.Hour}, Algorithm: limit.FixedWindow}
	a, b := ingress.New("a", config, start), ingress.New("b", config, start)
	a.Take(start, "", 700)
	note, _ := a.Note(start)
	note.At = start
	b.Hear(start.Add(time.Second), &queue.State{Now: start.Add(time.Second), Board: []queue.Note{note}})
	b.Hear(start.Add(time.Hour), &queue.State{Now: start.Add(time.Hour)})
	if got := b.Take(start.Add(time.Hour), "", 700).Admitted; got != 300 {
		t.Errorf("admitted %d, want the 300 that are left", got)
	}
}
