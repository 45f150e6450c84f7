package history

import (
	"slices"
	"time"
)

const (
	// settleWithin is how recent an outcome must be for a crash to lose it.
	settleWithin = 50 * time.Millisecond
	// thawWithin is how soon after a freeze its stray request leaves.
	thawWithin = 5 * time.Millisecond
)

// Kind is a kind of fault.
type Kind string

// The kinds of fault. A partner that misbehaves is none: the requests show all that it excuses.
const (
	Crash  Kind = "crash"
	Freeze Kind = "freeze"
	// Store is a store that is away, slow or losing replies. It lasts until a node has got over it.
	Store Kind = "store"
	// Network is the breaking of connections to the partner.
	Network Kind = "network"
	// Stop begins at the signal.
	Stop Kind = "stop"
	// Handover is a reload, or a lease given up to another drainer.
	Handover Kind = "handover"
	// ClockForward and ClockBack are steps of the store's clock.
	ClockForward Kind = "clock forward"
	ClockBack    Kind = "clock back"
)

// Fault is something that was done to the run.
type Fault struct {
	Span
	Kind Kind
	// Node is empty for a fault that touched every node.
	Node string
}

func (f Fault) touches(node string) bool { return f.Node == "" || node == "" || f.Node == node }

// faulted reports whether a fault of one of the kinds touched a node during a span.
func (c *checker) faulted(node string, during Span, kinds ...Kind) bool {
	return slices.ContainsFunc(c.Faults, func(f Fault) bool {
		return slices.Contains(kinds, f.Kind) && f.touches(node) && f.meets(during)
	})
}

// findStrays picks, for each freeze, the one request that may have passed its last check before it.
func (c *checker) findStrays() {
	c.strays = map[Request]bool{}
	for _, f := range c.Faults {
		if f.Kind != Freeze {
			continue
		}
		thaw := Span{f.To, f.To + thawWithin + c.Transit}
		if at := slices.IndexFunc(c.Requests, func(r Request) bool { return thaw.holds(r.From) && f.touches(r.Node) }); at >= 0 {
			c.strays[c.Requests[at]] = true
		}
	}
}

// forgettable reports whether a fault can have kept a request's outcome from the next owner.
func (c *checker) forgettable(r Request) bool {
	open := Span{r.From - c.Transit, r.To + settleWithin}
	// The next owner's wait for a request in flight ends early at a step forward, or when a write
	// from an owner before comes late.
	return c.faulted(r.Node, open, Crash, Freeze, Store) ||
		c.faulted("", open, ClockForward, Freeze, Store) && c.faulted(r.Node, open, Stop, Handover)
}

// unheard reports whether a request's sender can have missed the reply.
func (c *checker) unheard(r Request) bool {
	flight := Span{r.From - c.Transit, r.To}
	return r.Status == 0 || flight.To-flight.From >= c.Timeout || c.faulted(r.Node, flight, Network, Freeze) ||
		slices.ContainsFunc(c.Faults, func(f Fault) bool {
			return f.Kind == Stop && f.touches(r.Node) && f.meets(flight) && r.To >= f.From+c.Grace
		})
}
