package send

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egressshaper/egress-shaper/shaper/route"
)

const (
	// idleLife is under the minute after which load balancers commonly drop a connection.
	idleLife   = 30 * time.Second
	sweepEvery = 5 * time.Second
	// maxIdle bounds a route's idle connections over all of its origins.
	maxIdle = 8192
	// stillborn is the age under which a connection that closes unused counts as a failed dial.
	stillborn = time.Second
)

// protocol is HTTP/1.1 or HTTP/2 on one connection.
type protocol interface {
	// start writes a request's first bytes and sees to its reply. False means that it wrote
	// nothing. Either way it releases the link.
	start(r *Request) bool
	// serve runs until the connection has closed.
	serve()
	// room returns how many more requests may start now.
	room(busy int) int
	multiplexed() bool
}

// link is one connection. The fields from busy on belong to the pool's lock.
type link struct {
	pool     *pool
	origin   *origin
	socket   *socket
	conn     net.Conn
	protocol protocol

	busy, room int
	// proven is when the link last showed that it works, by connecting or by a reply.
	proven time.Duration
	used   bool
	// doomed takes no more requests, and closes when it has none.
	doomed, gone bool
}

// origin is one host and port, with its connections.
type origin struct {
	place
	// spare, the requests that could start now, and fault are read by Ready without the lock.
	spare atomic.Int64
	fault atomic.Pointer[fault]
	// ready holds the links with room. The last is used first, so that the surplus grows old.
	ready                 []*link
	staged, open, dialing int
	demand
}

// pool holds a route's connections.
type pool struct {
	dialer  *dialer
	scheme  string
	crew    *crew
	wake    func()
	pace    pace
	budget  budget
	retired atomic.Bool

	mu      sync.Mutex
	origins map[string]*origin
	links   map[*link]struct{}
	// ready counts the origins' ready links, and sockets the links and dials.
	ready, sockets int
	sweeper        *time.Timer
	// What must be done once the lock is released.
	closing []*link
	waking  bool
}

func newPool(cfg *route.Config, scheme string, dialer *dialer, crew *crew, wake func()) *pool {
	return &pool{
		dialer: dialer, scheme: scheme, crew: crew, wake: wake, pace: paceOf(cfg), budget: budget(descriptorLimit()),
		origins: map[string]*origin{}, links: map[*link]struct{}{},
	}
}

func (p *pool) unlock() {
	closing, waking := p.closing, p.waking
	p.closing, p.waking = nil, false
	p.mu.Unlock()
	for _, l := range closing {
		l.socket.shut()
	}
	if waking {
		p.wake()
	}
}

func (p *pool) stage(host string, now time.Duration) (*origin, error) {
	p.mu.Lock()
	defer p.unlock()
	if p.retired.Load() {
		return nil, ErrClosed
	}
	o := p.origins[host]
	if o == nil {
		o = &origin{place: p.dialer.locate(p.scheme, host), demand: newDemand(now, p.dialer.http2)}
		p.origins[host] = o
	}
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(sweepEvery, p.sweep)
	}
	o.staged++
	p.grow(o, now)
	return o, nil
}

func (p *pool) unstage(o *origin, now time.Duration, sent bool) {
	p.mu.Lock()
	defer p.unlock()
	o.staged--
	if sent {
		o.sends++
		p.grow(o, now)
	}
}

// take returns a link with room for a request, or nil. The taker releases it.
func (p *pool) take(o *origin, now time.Duration) *link {
	p.mu.Lock()
	defer p.unlock()
	if len(o.ready) == 0 {
		p.grow(o, now)
		return nil
	}
	l := o.ready[len(o.ready)-1]
	l.busy++
	l.used = true
	p.setRoom(l, l.room-1)
	return l
}

// release ends a request's use of a link. took is the time to its reply, or zero if it had none.
func (p *pool) release(l *link, keep bool, took time.Duration) {
	now := p.crew.now()
	p.mu.Lock()
	defer p.unlock()
	l.busy--
	l.doomed = l.doomed || !keep
	if took > 0 {
		l.proven = now
		l.origin.replied(now, took)
	}
	p.offer(l)
	if l.room == 0 {
		p.grow(l.origin, now)
	}
}

// review looks again at a link whose room may have changed.
func (p *pool) review(l *link) {
	p.mu.Lock()
	defer p.unlock()
	if p.offer(l); l.room == 0 && l.origin.staged > 0 {
		p.grow(l.origin, p.crew.now())
	}
}

// offer makes a link's room known, or closes the link if it is of no more use.
func (p *pool) offer(l *link) {
	surplus := p.ready >= maxIdle && l.room == 0 && l.origin.staged == 0
	switch {
	case l.gone:
	case !l.doomed && !surplus && !p.retired.Load():
		p.setRoom(l, l.protocol.room(l.busy))
	case l.busy == 0:
		p.remove(l)
	default:
		p.setRoom(l, 0)
	}
}

func (p *pool) setRoom(l *link, room int) {
	o := l.origin
	switch {
	case l.room == 0 && room > 0:
		p.waking = p.waking || len(o.ready) == 0 && o.staged > 0
		o.ready = append(o.ready, l)
		p.ready++
	case l.room > 0 && room == 0:
		i := len(o.ready) - 1
		if o.ready[i] != l {
			i = slices.Index(o.ready, l)
		}
		o.ready = slices.Delete(o.ready, i, i+1)
		p.ready--
	}
	o.spare.Add(int64(room - l.room))
	l.room = room
}

func (p *pool) remove(l *link) {
	p.setRoom(l, 0)
	l.gone = true
	l.origin.open--
	p.freeSocket()
	delete(p.links, l)
	p.closing = append(p.closing, l)
}

// lose removes a link that the partner has closed.
func (p *pool) lose(l *link, cause error) {
	now := p.crew.now()
	p.mu.Lock()
	defer p.unlock()
	if l.gone {
		return
	}
	p.remove(l)
	o := l.origin
	if !l.used && now-l.proven < stillborn { // as when it refuses our certificate
		if cause == nil || errors.Is(cause, io.EOF) {
			cause = errors.New("the partner closed the connection at once")
		}
		p.failed(o, fmt.Errorf("connecting to %s: %w", o.addr, cause), now)
	}
	if o.staged > 0 {
		p.grow(o, now)
	}
}

// distrust dooms a link that has failed, and its origin's ready links that have not been seen to
// work since the failed request left.
func (p *pool) distrust(failed *link, sent time.Duration) {
	p.mu.Lock()
	defer p.unlock()
	for _, l := range slices.Backward(append(slices.Clone(failed.origin.ready), failed)) {
		if l.proven <= sent {
			l.doomed = true
			p.offer(l)
		}
	}
}

// sweep closes connections that have long been idle, and forgets origins that have none.
// It runs only while there are origins.
func (p *pool) sweep() {
	now := p.crew.now()
	p.mu.Lock()
	defer p.unlock()
	for l := range p.links {
		if l.busy == 0 && now-l.proven >= idleLife {
			p.remove(l)
		}
	}
	for host, o := range p.origins {
		if o.staged > 0 {
			p.grow(o, now)
		} else if o.open+o.dialing == 0 && now >= o.retryAt {
			delete(p.origins, host)
		}
	}
	if len(p.origins) == 0 || p.retired.Load() {
		p.sweeper = nil
	} else {
		p.sweeper.Reset(sweepEvery)
	}
}

func (p *pool) retire() {
	p.mu.Lock()
	defer p.unlock()
	p.retired.Store(true)
	for l := range p.links {
		p.offer(l)
	}
	for _, o := range p.origins {
		if o.timer != nil {
			o.timer.Stop()
		}
	}
	if p.sweeper != nil {
		p.sweeper.Stop()
	}
}

func (p *pool) close() {
	p.retire()
	p.mu.Lock()
	defer p.unlock()
	for l := range p.links {
		p.remove(l)
	}
}
