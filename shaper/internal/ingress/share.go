package ingress

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// A node posts its Note and Hears the board every BusyPeriod while jobs arrive, and otherwise hears
// it every IdlePeriod, to follow what the others use.
const (
	BusyPeriod = 200 * time.Millisecond
	IdlePeriod = time.Second
)

const (
	notePrefix  = "ingress/"
	noteVersion = 1
	// maxPosted bounds the producers in one note. Those left out are limited by each node alone.
	maxPosted = 1000
	// rivalFor is how long after its last job a node still claims a share.
	rivalFor = 5 * BusyPeriod / 2
	// history is the age past which a count that is heard for the first time is only a baseline.
	history = 5 * time.Second
)

type note struct {
	Version int              `json:"v"`
	Doors   map[string]usage `json:"doors"`
}

// usage is one node's figures for one door. Its times are by that node's clock, so they are only
// used as spans and as names.
type usage struct {
	// Demand is the jobs a second asked for, as of the last one, which was Idle ago.
	Demand float64       `json:"demand"`
	Idle   time.Duration `json:"idle"`
	// Admitted counts the jobs of the Span that began at Since.
	Admitted int64         `json:"admitted"`
	Since    time.Duration `json:"since"`
	Span     time.Duration `json:"span"`
}

// Note returns what to post for the other nodes, and false if no job has come since the last one.
func (g *Gate) Note(now time.Time) (queue.Note, bool) {
	g.mu.Lock()
	at, changed := g.advance(now), g.changed
	own := note{Version: noteVersion, Doors: map[string]usage{}}
	for producer, d := range g.doors {
		if changed && at-d.last <= quiet && len(own.Doors) < maxPosted {
			own.Doors[producer] = usage{Demand: d.demand, Idle: at - d.last, Admitted: d.admitted, Since: d.since, Span: at - d.since}
		}
	}
	g.changed = false
	g.mu.Unlock()
	value, err := json.Marshal(own)
	return queue.Note{Name: g.name, Value: value, TTL: quiet}, changed && err == nil
}

// Hear takes in the other nodes' notes.
func (g *Gate) Hear(now time.Time, state *queue.State) {
	heard := map[string]map[string]usage{}
	for _, posted := range state.Board {
		var theirs note
		if !strings.HasPrefix(posted.Name, notePrefix) || posted.Name == g.name ||
			json.Unmarshal(posted.Value, &theirs) != nil || theirs.Version != noteVersion {
			continue
		}
		age := max(0, state.Now.Sub(posted.At))
		for producer, u := range theirs.Doors {
			if heard[producer] == nil {
				heard[producer] = map[string]usage{}
			}
			u.Idle, u.Span = u.Idle+age, u.Span+age
			heard[producer][posted.Name] = u
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	at := g.advance(now)
	for producer := range heard {
		g.door(producer)
	}
	for producer, d := range g.doors {
		g.reconcile(d, at, heard[producer])
		if len(d.peers) == 0 && at-d.last > quiet && d.limiter.Rested() <= at {
			delete(g.doors, producer)
		}
	}
}

// reconcile charges a door for what the other nodes have admitted beyond what it had guessed.
func (g *Gate) reconcile(d *door, at time.Duration, peers map[string]usage) {
	d.rivals, d.others = 0, 0
	for name, u := range peers {
		if old, known := d.peers[name]; known && old.Since == u.Since {
			d.credit -= float64(max(0, u.Admitted-old.Admitted))
		} else if u.Span < history {
			d.credit -= float64(u.Admitted)
		}
		if u.Idle < rivalFor {
			d.rivals, d.others = d.rivals+1, d.others+u.Demand
		}
	}
	if unused := d.credit - d.guessed[0] - d.guessed[1]; unused > 0 {
		d.credit, d.spare = d.credit-unused, min(d.spare+unused, g.rule.Capacity())
	}
	if d.credit < 0 {
		reused := min(d.spare, -d.credit)
		d.spare, d.credit = d.spare-reused, d.credit+reused
	}
	if owed := -d.credit; owed > 0 {
		// Where the nodes have competed, the excess is a debt. Otherwise the others used room that
		// went spare here, and only what is left of it is taken.
		most := d.limiter.Room(at)
		if at-d.last < rivalFor && d.demand+d.others > g.rule.Rate.PerSecond() {
			most = g.swing() * float64(len(peers))
		}
		if owed = min(owed, most); owed > 1e-3 {
			d.limiter.Take(at, owed)
		}
		d.credit = 0
	}
	d.peers, d.guessed = peers, [2]float64{0, d.guessed[0]}
}
