package kafka

import "sync"

// loads counts, for each node of this process, the routes that it drains and those that it has bid for.
type loads struct {
	mu    sync.Mutex
	nodes map[string]load
}

type load struct{ routes, bids int }

// change calls adjust with a node's load, and keeps what that leaves.
func (l *loads) change(node string, adjust func(*load)) load {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.nodes == nil {
		l.nodes = map[string]load{}
	}
	own := l.nodes[node]
	adjust(&own)
	if l.nodes[node] = own; own == (load{}) {
		delete(l.nodes, node)
	}
	return own
}

// add changes a node's count of routes, and returns it.
func (l *loads) add(node string, routes int) int {
	return l.change(node, func(own *load) { own.routes += routes }).routes
}

// bid opens a bid against a node that drains so many routes, if winning would make the two more
// even. It returns what this node would then drain. Open bids count on both sides, as if won.
func (l *loads) bid(node string, against int) (routes int, opened bool) {
	own := l.change(node, func(own *load) {
		if opened = own.routes+2*own.bids+1 < against; opened {
			own.bids++
		}
	})
	return own.routes + own.bids, opened
}

func (l *loads) closeBid(node string) { l.change(node, func(own *load) { own.bids-- }) }

// yield gives up a route, if this node drains more than the bidder would.
func (l *loads) yield(node string, bidder int) (yielded bool) {
	l.change(node, func(own *load) {
		if yielded = bidder < own.routes; yielded {
			own.routes--
		}
	})
	return yielded
}
