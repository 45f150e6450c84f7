package journal

import (
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// Lease is who drains the route.
//
// No clocks are compared. The holder counts its term from before it sent a renewal that the fold
// accepted. A standby counts the same term from after it saw that renewal, and its claim names the
// renewal, so the claim fails if another came first.
type Lease struct {
	// Token is the holder's, and zero when nobody holds the lease.
	Token uint64
	Owner queue.Owner
	Term  time.Duration
	// Changed is the place of the last claim, renewal or release, and At is its time.
	Changed Place
	At      int64
	// Load is how many routes the holder's node said that it drains.
	Load int
	// Bid is the last request for the lease. After a release, its node has the first turn.
	Bid Bid
}

// Bid asks the holder to hand the route to a node that drains fewer.
type Bid struct {
	Node  string
	Load  int
	Place Place
}

// Live reports whether the lease is held and, by the store's clock, has not run out.
func (l Lease) Live(now time.Time) bool {
	return l.Token != 0 && now.Sub(time.UnixMilli(l.At)) <= l.Term
}

// Claim returns the command that takes the lease, unless it has changed since seen.
func Claim(seen Place, token uint64, owner queue.Owner, term time.Duration, load int) Command {
	command := putText(putText(putWord([]byte{kindClaim}, uint64(seen), token), owner.Node), owner.URL)
	return putInt(command, int64(term), int64(load))
}

func (s *State) claim(c *command) bool {
	here, seen := c.here(), c.place()
	lease := Lease{
		Token: c.word(), Owner: queue.Owner{Node: c.text(), URL: c.text()}, Term: time.Duration(c.int64()),
		Load: c.int(), Changed: here, At: s.Now,
	}
	if c.bad || seen != s.Lease.Changed {
		return false
	}
	s.Lease = lease
	return true
}

// Save returns the commands that renew the lease and write notes to the checkpoint.
// They do neither for a token that has lost the lease.
func Save(token uint64, load int, list []queue.Note) []Command {
	return splitNotes(putInt(putWord([]byte{kindSave}, token), load), list)
}

func (s *State) save(c *command) bool {
	here, token, load := c.here(), c.word(), c.int()
	// A lease that has run out stays so: other nodes may have been told that there is no owner.
	if token != s.Lease.Token || !s.Lease.Live(time.UnixMilli(s.Now)) {
		return false
	}
	s.Lease.Changed, s.Lease.At, s.Lease.Load = here, s.Now, load
	s.checkpoint.write(c, s.Now)
	return true
}

// Release returns the command that gives the lease up, to an heir if one is named.
func Release(token uint64, heir string) Command {
	return putText(putWord([]byte{kindRelease}, token), heir)
}

func (s *State) release(c *command) {
	if here := c.here(); c.word() == s.Lease.Token && s.Lease.Token != 0 {
		s.Lease = Lease{Changed: here, At: s.Now, Bid: Bid{Node: c.text()}}
	}
}

// Ask returns the command that bids for the lease that a token holds.
func Ask(token uint64, node string, load int) Command {
	return putInt(putText(putWord([]byte{kindBid}, token), node), load)
}

func (s *State) bid(c *command) {
	if here := c.here(); c.word() == s.Lease.Token && s.Lease.Token != 0 {
		s.Lease.Bid = Bid{c.text(), c.int(), here}
	}
}
