package schedule

import (
	"slices"

	"github.com/egressshaper/egress-shaper/queue"
)

const chunkSize = 1024

// backlog is a first-in, first-out queue of stubs. It is kept in chunks, so that growing never
// copies much, and so that a search by position or by expiry skips most of it.
type backlog struct {
	chunks []chunk
	// lone backs chunks, and its stubs, while there is one job, so a queue that keeps emptying allocates nothing.
	lone     [1]chunk
	loneStub [1]stub
}

type chunk struct {
	stubs []stub
	// These bound what the chunk has ever held.
	lowest, highest queue.Position
	expires         Time
}

func (b *backlog) empty() bool { return len(b.chunks) == 0 }

func (b *backlog) first() *stub { return &b.chunks[0].stubs[0] }

func (b *backlog) push(job stub) {
	if b.empty() {
		b.chunks = append(b.lone[:0], chunk{stubs: b.loneStub[:0], lowest: job.Position, expires: Never})
	} else if len(b.chunks[len(b.chunks)-1].stubs) >= chunkSize {
		b.chunks = append(b.chunks, chunk{stubs: make([]stub, 0, chunkSize), lowest: job.Position, expires: Never})
	}
	c := &b.chunks[len(b.chunks)-1]
	c.stubs, c.expires = append(c.stubs, job), min(c.expires, job.Expires)
	if job.Position.Compare(c.lowest) < 0 {
		c.lowest = job.Position
	}
	if job.Position.Compare(c.highest) > 0 {
		c.highest = job.Position
	}
}

func (b *backlog) pop() stub {
	c := &b.chunks[0]
	job := c.stubs[0]
	if c.stubs = c.stubs[1:]; len(c.stubs) == 0 {
		*c, b.chunks = chunk{}, b.chunks[1:]
	}
	return job
}

// remove takes out the stub at a position.
func (b *backlog) remove(position queue.Position) (stub, bool) {
	for i := range b.chunks {
		c := &b.chunks[i]
		if position.Compare(c.lowest) < 0 || position.Compare(c.highest) > 0 {
			continue
		}
		if at := slices.IndexFunc(c.stubs, func(job stub) bool { return job.Position == position }); at >= 0 {
			job := c.stubs[at]
			c.stubs = slices.Delete(c.stubs, at, at+1)
			b.compact()
			return job, true
		}
	}
	return stub{}, false
}

// expire appends to expired the stubs whose time has run out, stopping once that holds a chunk's
// worth. It also returns when to look again.
func (b *backlog) expire(now Time, expired []stub) ([]stub, Time) {
	next := Never
	for i := range b.chunks {
		c := &b.chunks[i]
		if c.expires <= now && len(expired) < chunkSize {
			c.expires = Never
			c.stubs = slices.DeleteFunc(c.stubs, func(job stub) bool {
				if job.Expires <= now {
					expired = append(expired, job)
					return true
				}
				c.expires = min(c.expires, job.Expires)
				return false
			})
		}
		next = min(next, c.expires)
	}
	b.compact()
	return expired, next
}

func (b *backlog) compact() {
	b.chunks = slices.DeleteFunc(b.chunks, func(c chunk) bool { return len(c.stubs) == 0 })
}
