package faultsim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// senderHeader tells the history which process sent a request.
const senderHeader = "Sender"

// process is one life of a node.
type process struct {
	world *world
	name  string
	link  *link
	route atomic.Pointer[shaper.Route]
	lease atomic.Pointer[expiringLease]
	// config is the one in force, and reload asks for the world's latest.
	config atomic.Pointer[route.Config]
	reload chan struct{}
	// life ends at the signal to stop, and gone when the process has exited.
	life, gone context.Context
	stop       context.CancelFunc

	mu    sync.Mutex
	conns []net.Conn
}

// spawn starts a process. The caller holds the world's lock.
func (w *world) spawn() *process {
	number := len(w.everyone) + 1
	p := &process{world: w, name: fmt.Sprint("n", number), reload: make(chan struct{}, 1), link: &link{
		transit: &w.transit, usual: weather{delay: w.storeDelay}, random: rand.New(rand.NewPCG(w.seed, uint64(number))),
	}}
	var exit context.CancelFunc
	p.life, p.stop = context.WithCancel(context.Background())
	p.gone, exit = context.WithCancel(context.Background())
	w.everyone = append(w.everyone, p)
	go func() {
		defer exit()
		p.run()
	}()
	return p
}

// run does one thing at a time. The engine holds a mutex through a reload, and virtual time stands
// still while a goroutine waits for a mutex.
func (p *process) run() {
	w := p.world
	var engine *shaper.Engine
	p.configure(func(routes []route.Config) (err error) {
		engine, err = shaper.New(p.life, shaper.Options{
			Backend: remoteBackend{w.backend, p}, Routes: routes, Node: p.name, Log: w.log.With("node", p.name),
			Dial: p.dial, Grace: w.grace,
		})
		return err
	})
	if engine == nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { w.check(engine.Run(ctx)) })
	time.Sleep(time.Microsecond)
	p.route.Store(engine.Routes()[0])
	for {
		select {
		case <-p.life.Done():
			return
		case <-p.reload:
			p.configure(func(routes []route.Config) error { return engine.Reload(p.life, routes) })
		}
	}
}

// configure applies the world's latest config, trying until the store lets it or the process stops.
func (p *process) configure(apply func([]route.Config) error) {
	for ok := true; ok; ok = sleep(p.life, 100*time.Millisecond) {
		latest := p.world.latest.Load()
		own := *latest
		own.Headers = map[string]route.Secret{senderHeader: route.Secret(p.name)}
		if apply([]route.Config{own}) == nil {
			p.config.Store(latest)
			return
		}
	}
}

// kill is kill -9: nothing more leaves the process, and its lease is left to run out.
func (p *process) kill() {
	p.link.locked(func() { p.link.dead = true })
	p.hangUp()
	p.stop()
}

func (p *process) hangUp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		conn.Close()
	}
	p.conns = nil
}

func (p *process) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if !p.link.awake() || p.world.unreachable.Load() > 0 {
		return nil, syscall.ECONNREFUSED
	}
	conn, err := p.world.network.Dial(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	p.conns = append(p.conns, conn)
	p.mu.Unlock()
	return partnerConn{conn.(eagerConn), p.link}, nil
}

type eagerConn interface {
	net.Conn
	TryWrite([]byte) (int, error)
}

// partnerConn keeps replies from a frozen process.
type partnerConn struct {
	eagerConn
	link *link
}

func (c partnerConn) Read(p []byte) (int, error) {
	n, err := c.eagerConn.Read(p)
	c.link.awake()
	return n, err
}

// jitteryListener delays each request on its way to the partner.
type jitteryListener struct {
	net.Listener
	most   time.Duration
	random *rand.Rand
}

func (l jitteryListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return jitteryConn{conn, l.most, rand.New(rand.NewPCG(l.random.Uint64(), 0))}, err
}

type jitteryConn struct {
	net.Conn
	most   time.Duration
	random *rand.Rand
}

func (c jitteryConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		time.Sleep(between(c.random, 0, c.most))
	}
	return n, err
}
