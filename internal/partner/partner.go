// Package partner stands in for a third-party API and judges the load that reaches it.
//
// Any request gets 200, or 429 past Options.Cap. A request scripts its own reply in its query:
// status=503, header=Retry-After:2 (repeatable), reply=TEXT, delay=2s, drop (close with no reply)
// and times=2 (only the first two tries). Paths under /_partner/ are not counted, and give:
//
//	report?rate=100&prefix=/a   the Report
//	log?prefix=/a               the Arrivals
//	count                       their number
//	mode?for=3s&status=503      that scripted reply to everything, for a while
//	reset                       a clean slate
package partner

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Options is how a Partner behaves. The zero value answers everything at once.
type Options struct {
	// Cap, unless zero, is the most requests in any Window that escape a 429.
	Cap int
	// Window is one second when zero.
	Window time.Duration
	// Latency is added to every reply.
	Latency time.Duration
	// Detail keeps the headers and body of each arrival.
	Detail bool
}

// Partner is a running stand-in. It keeps every arrival until Reset, and is safe for concurrent use.
type Partner struct {
	options  Options
	listener net.Listener
	stop     context.CancelFunc
	serving  sync.WaitGroup

	mu        sync.Mutex
	arrivals  Arrivals
	admitted  []int64        // times of recent arrivals that were under the cap, in order
	attempts  map[string]int // by URI, for ?times=
	mode      Reply
	modeUntil time.Time
}

// Start serves on a TCP address. On Linux arrivals carry the kernel's receive time, so a late
// wake-up of this process does not count against the sender.
func Start(addr string, options Options) (*Partner, error) {
	config := net.ListenConfig{Control: askForStamps}
	listener, err := config.Listen(context.Background(), "tcp", addr)
	if err != nil {
		return nil, err
	}
	return Serve(listener, options), nil
}

// Serve answers HTTP/1.1 on any listener, in the background, until Close.
func Serve(listener net.Listener, options Options) *Partner {
	options.Window = cmp.Or(options.Window, time.Second)
	ctx, stop := context.WithCancel(context.Background())
	p := &Partner{options: options, listener: listener, stop: stop, attempts: map[string]int{}}
	p.serving.Go(func() { p.accept(ctx) })
	return p
}

// Addr is the address that it listens on.
func (p *Partner) Addr() string { return p.listener.Addr().String() }

// URL is its base URL, to be a route's target.
func (p *Partner) URL() string { return "http://" + p.Addr() }

// Close closes the listener and every connection, and waits for them. The arrivals stay readable.
func (p *Partner) Close() {
	p.stop()
	p.listener.Close()
	p.serving.Wait()
}

// Count is the number of arrivals.
func (p *Partner) Count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.arrivals)
}

// Arrivals are the requests whose URI starts with prefix, in order of time.
func (p *Partner) Arrivals(prefix string) Arrivals {
	p.mu.Lock()
	all := p.arrivals // only ever appended to, so it can be read without holding up requests
	p.mu.Unlock()
	found := all.Where(func(a Arrival) bool { return strings.HasPrefix(a.URI, prefix) })
	slices.SortStableFunc(found, func(a, b Arrival) int { return cmp.Compare(a.At, b.At) })
	return found
}

// Report judges the arrivals under prefix against a cap of rate a second.
func (p *Partner) Report(prefix string, rate float64) Report { return p.Arrivals(prefix).Report(rate) }

// Mode gives one reply to every request for a while. A span of zero ends it.
func (p *Partner) Mode(reply Reply, span time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mode, p.modeUntil = reply, time.Now().Add(span)
}

// Reset forgets the arrivals and ends any mode.
func (p *Partner) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.arrivals, p.admitted, p.modeUntil = nil, nil, time.Time{}
	clear(p.attempts)
}

func (p *Partner) receive(at int64, req *http.Request, body []byte) Reply {
	p.mu.Lock()
	defer p.mu.Unlock()
	reply := p.decide(at, req)
	reply.Delay += p.options.Latency
	a := Arrival{At: at, Method: req.Method, URI: req.RequestURI}
	if !reply.Drop {
		a.Status = reply.status()
	}
	if p.options.Detail {
		a.Headers, a.Body = req.Header, body
	}
	p.arrivals = append(p.arrivals, a)
	return reply
}

func (p *Partner) decide(at int64, req *http.Request) Reply {
	if time.Now().Before(p.modeUntil) {
		return p.mode
	}
	if p.options.Cap > 0 && !p.admit(at) {
		return Reply{Status: http.StatusTooManyRequests, Headers: []string{"Retry-After: 1"}}
	}
	if req.URL.RawQuery == "" {
		return Reply{}
	}
	query := req.URL.Query()
	if times, err := strconv.Atoi(query.Get("times")); err == nil {
		if p.attempts[req.RequestURI]++; p.attempts[req.RequestURI] > times {
			return Reply{}
		}
	}
	return scripted(query)
}

// admit applies the cap to the window that ends at the arrival. Connections are read in any
// order, so a window's worth of older times is kept for an arrival that is seen late.
func (p *Partner) admit(at int64) bool {
	after := func(t int64) int {
		i, _ := slices.BinarySearch(p.admitted, t+1)
		return i
	}
	window := int64(p.options.Window)
	p.admitted = p.admitted[after(at-2*window):]
	end := after(at)
	if end-after(at-window) >= p.options.Cap {
		return false
	}
	p.admitted = slices.Insert(p.admitted, end, at)
	return true
}
