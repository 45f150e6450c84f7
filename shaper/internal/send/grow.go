package send

import (
	"errors"
	"time"

	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	// measure is the span over which an origin's pace is counted.
	measure = 100 * time.Millisecond
	// lookAgain is how soon a pool that could not grow as it wished tries again.
	lookAgain = 20 * time.Millisecond
	// guessedDial stands for the dial time until one has been measured.
	guessedDial = 5 * time.Millisecond
	// guessedStreams stands for an HTTP/2 connection's streams until the partner has named them.
	guessedStreams = 100
	// maxBurstSpare bounds the connections that are opened ahead for a burst.
	maxBurstSpare = 64
	// A rate above attainable is taken to be more than the machine can send, so it does not bound
	// the pool. Such a pool starts with firstCeiling connections.
	attainable   = 25_000
	firstCeiling = 128

	minBackoff, maxBackoff = 50 * time.Millisecond, time.Second
	// aliveFor is how long after a reply a failed dial means only that the partner takes no more
	// connections, and not that it is down.
	aliveFor = 5 * time.Second
)

// pace is what the route's own limit lets through.
type pace struct {
	perSecond float64
	burst     int
	unbounded bool
}

func paceOf(cfg *route.Config) pace {
	rule := cfg.Caps()[0].Rule
	p := pace{perSecond: rule.Rate.PerSecond(), unbounded: rule.Rate.PerSecond() > attainable}
	if !rule.Paced() {
		p.burst, p.unbounded = int(min(rule.Capacity(), maxBurstSpare)), p.unbounded || rule.Capacity() > firstCeiling
	}
	return p
}

// demand is what has been measured of an origin, to size its pool.
type demand struct {
	// sends have left since counted, and perSecond is the pace before that.
	sends     int
	counted   time.Duration
	perSecond float64
	// dialTime is a moving mean, or zero before the first dial, which began at firstDial.
	dialTime, firstDial time.Duration
	quickest, lastReply time.Duration
	// streams is how many requests a new connection takes at once.
	streams int
	ceiling int

	backoff, retryAt time.Duration
	timer            *time.Timer
	timed            bool
}

func newDemand(now time.Duration, http2 bool) demand {
	d := demand{counted: now, firstDial: now, lastReply: -aliveFor, streams: 1, ceiling: firstCeiling}
	if http2 {
		d.streams = guessedStreams
	}
	return d
}

func (d *demand) replied(now, took time.Duration) {
	if d.quickest == 0 || took < d.quickest {
		d.quickest = took
	}
	d.lastReply, d.backoff = now, 0
}

// recount brings the pace and the ceiling up to date.
//
// Where the machine is the limit, more connections only queue up and make replies slower, which
// would call for still more. So the ceiling follows the quickest reply, which has no queueing in
// it, and doubles only while connections are held for longer than a whole measure.
func (o *origin) recount(now time.Duration) {
	elapsed := now - o.counted
	if elapsed < measure {
		return
	}
	latest, sockets := float64(o.sends)/elapsed.Seconds(), o.open+o.dialing
	weight := min(1, elapsed.Seconds()*2)
	o.perSecond = max(latest, o.perSecond+(latest-o.perSecond)*weight)
	if sockets >= o.ceiling && o.sends < sockets && len(o.ready) == 0 {
		o.ceiling *= 2
	}
	o.ceiling = max(firstCeiling, min(o.ceiling, 2*sockets), int(2*latest*o.quickest.Seconds()))
	o.sends, o.counted = 0, now
}

// wanted returns how many more requests there should be room for: those that the limit lets go
// during a dial, and no more than are staged or, at the present pace, will be by then.
func (p *pool) wanted(o *origin, now time.Duration) int {
	dial := o.dialTime
	if dial == 0 {
		dial = max(guessedDial, now-o.firstDial)
	}
	ahead := 1.5 * dial.Seconds()
	return int(min(p.pace.perSecond*ahead+float64(2+p.pace.burst), float64(o.staged)+o.perSecond*ahead))
}

// grow starts the dials that an origin needs.
func (p *pool) grow(o *origin, now time.Duration) {
	if p.retired.Load() {
		return
	}
	o.recount(now)
	short := p.wanted(o, now) - int(o.spare.Load()) - o.dialing*o.streams
	for ; short > 0 && p.mayDial(o, now); short -= o.streams {
		if o.dialTime == 0 && o.dialing == 0 {
			o.firstDial = now
		}
		o.dialing++
		p.crew.start(func() { p.dial(o) })
	}
	// Nothing may happen for a while to prompt another look, as the wait for a first dial grows.
	if o.staged > 0 && !o.timed && (short > 0 || o.dialTime == 0 && o.staged > o.dialing*o.streams) {
		o.timed = true
		o.timer = time.AfterFunc(max(lookAgain, o.retryAt-now), func() {
			p.mu.Lock()
			defer p.unlock()
			if o.timed = false; o.staged > 0 {
				p.grow(o, p.crew.now())
			}
		})
	}
}

// mayDial takes a socket from the budget, if a dial may begin.
func (p *pool) mayDial(o *origin, now time.Duration) bool {
	failing := o.fault.Load() != nil
	switch {
	case now < o.retryAt, failing && (o.dialing > 0 || o.staged == 0):
		return false
	case p.pace.unbounded && o.open+o.dialing >= o.ceiling:
		return false
	}
	if p.takeSocket() || o.open+o.dialing == 0 && p.evict() && p.takeSocket() {
		return true
	}
	if p.sockets == 0 {
		p.failed(o, errors.New("too many connections are open; raise the limit on open files (ulimit -n)"), now)
	}
	return false
}

// evict closes an idle connection, to make way for an origin that has none.
func (p *pool) evict() bool {
	if p.ready == 0 {
		return false
	}
	for _, o := range p.origins {
		if len(o.ready) > min(o.staged, 1) && o.ready[0].busy == 0 {
			p.remove(o.ready[0])
			return true
		}
	}
	return false
}

func (p *pool) dial(o *origin) {
	l, began := &link{pool: p, origin: o}, p.crew.now()
	err := p.dialer.open(l)
	now := p.crew.now()
	p.mu.Lock()
	o.dialing--
	if err != nil {
		p.freeSocket()
		p.failed(o, err, now)
	} else {
		p.add(l, now, max(1, now-began))
	}
	if o.staged > 0 {
		p.grow(o, now)
	}
	p.unlock()
	if err == nil {
		l.protocol.serve()
	}
}

func (p *pool) add(l *link, now, took time.Duration) {
	o := l.origin
	if o.dialTime == 0 {
		o.dialTime = took
	}
	o.dialTime += (took - o.dialTime) / 8
	o.open++
	o.fault.Store(nil)
	l.proven, p.links[l] = now, struct{}{}
	p.offer(l)
	o.streams = max(1, l.room)
}

// failed backs off after a dial, and fails the staged requests unless other connections serve them.
func (p *pool) failed(o *origin, err error, now time.Duration) {
	if now >= o.retryAt {
		o.backoff = min(max(2*o.backoff, minBackoff), maxBackoff)
		o.retryAt = now + o.backoff
	}
	if o.open == 0 || len(o.ready) == 0 && now-max(o.lastReply, o.firstDial) >= aliveFor {
		o.fault.Store(&fault{err: err, until: o.retryAt})
		p.waking = true
	}
}
