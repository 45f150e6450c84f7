package kafka

import "sync"

// shares counts, for each node of this process, the routes that it drains and those that it has bid for.
type shares struct {
	mu    sync.Mutex
	nodes map[string]share
}

type share struct{ routes, bids int }

// change calls adjust with a node's share, and keeps what that leaves.
func (l *shares) change(node string, adjust func(*share)) share {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.nodes == nil {
		l.nodes = map[string]share{}
	}
	own := l.nodes[node]
	adjust(&own)
	if l.nodes[node] = own; own == (share{}) {
		delete(l.nodes, node)
	}
	return own
}

// add changes a node's count of routes, and returns it.
func (l *shares) add(node string, routes int) int {
	return l.change(node, func(own *share) { own.routes += routes }).routes
}

// bid opens a bid against a node that drains so many routes, if winning would make the two more
// even. It returns what this node would then drain. Open bids count on both sides, as if won.
func (l *shares) bid(node string, against int) (routes int, opened bool) {
	own := l.change(node, func(own *share) {
		if opened = own.routes+2*own.bids+1 < against; opened {
			own.bids++
		}
	})
	return own.routes + own.bids, opened
}

func (l *shares) closeBid(node string) { l.change(node, func(own *share) { own.bids-- }) }

// yield gives up a route, if this node drains more than the bidder would.
func (l *shares) yield(node string, bidder int) (yielded bool) {
	l.change(node, func(own *share) {
		if yielded = bidder < own.routes; yielded {
			own.routes--
		}
	})
	return yielded
}
