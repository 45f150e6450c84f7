package history

import (
	"net/http"
	"slices"

	"github.com/egressshaper/egress-shaper/queue"
)

func (r Request) delivered() bool { return r.Status/100 == 2 }

func (r Request) rejected() bool {
	retried := []int{
		http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests,
	}
	return r.Status >= 300 && r.Status < 500 && !slices.Contains(retried, r.Status)
}

// failed reports whether the partner may have acted on a request without saying so.
func (r Request) failed() bool { return r.Status == 0 || r.Status >= 500 }

// checkKept holds the store's last word on a job against what the partner and the producer saw.
func (c *checker) checkKept(job *Job) {
	requests := c.byJob[job.ID]
	unclear := func(r Request) bool { return r.failed() || c.unheard(r) || c.forgettable(r) }
	switch {
	case job.State == "":
		c.report(AcceptedIsKept, "%s was accepted, and the store does not know it", job.ID)
	case job.State == queue.Delivered && !slices.ContainsFunc(requests, Request.delivered):
		c.report(AcceptedIsKept, "%s is recorded as delivered, and the partner never took it", job.ID)
	case job.State == queue.Cancelled && job.Cancel == nil:
		c.report(AcceptedIsKept, "%s is recorded as cancelled, and nobody asked for that", job.ID)
	case job.Reason == queue.Rejected && !slices.ContainsFunc(requests, Request.rejected):
		c.report(AcceptedIsKept, "%s is recorded as rejected, and the partner never refused it", job.ID)
	case job.Reason == queue.Unknown && !slices.ContainsFunc(requests, unclear) &&
		!c.faulted("", Span{-Forever, Forever}, Crash, Freeze, Store, Network):
		c.report(AcceptedIsKept, "%s has an unknown outcome, and nothing happened to hide it", job.ID)
	}
}

func (c *checker) checkCancel(job *Job) {
	if job.Cancel == nil || len(job.Requeued) > 0 {
		return
	}
	for _, r := range c.byJob[job.ID] {
		if r.From > job.Cancel.To+c.Transit && !c.strays[r] {
			c.report(CancelledUnsent, "%s was cancelled at %s, and arrived at %s", job.ID, job.Cancel.To, r.From)
		}
	}
}

// checkRepeats asks for a reason for each request of a job but the first.
func (c *checker) checkRepeats(job *Job) {
	requests, asked := c.byJob[job.ID], slices.Sorted(slices.Values(job.Requeued))
	for i := 1; i < len(requests); i++ {
		switch last, next := requests[i-1], requests[i]; {
		case c.mayFollow(last, next):
		case len(asked) > 0 && asked[0] <= next.From:
			asked = asked[1:]
		default:
			c.report(NoRepeats, "%s arrived at %s and got %d at %s, and arrived again at %s", job.ID, last.From, last.Status, last.To, next.From)
		}
	}
}

func (c *checker) mayFollow(last, next Request) bool {
	if c.AtMostOnce {
		return !last.delivered() && !last.rejected() && !last.failed()
	}
	ended := last.delivered() || last.rejected()
	return !ended && next.From >= last.To || c.unheard(last) || c.forgettable(last) || c.strays[last] || c.strays[next]
}

// checkOrder finds the jobs that arrived after a later job of their key had.
func (c *checker) checkOrder() {
	overtaker := map[string]Request{} // the earliest request of the key's later jobs
	for _, job := range slices.Backward(c.Jobs) {
		requests := slices.DeleteFunc(slices.Clone(c.byJob[job.ID]), func(r Request) bool { return c.strays[r] })
		if job.Unordered || len(job.Requeued) > 0 || len(requests) == 0 {
			continue
		}
		first, last := requests[0], requests[len(requests)-1]
		later, known := overtaker[job.Key]
		// A job that is repeated because its outcome was lost comes after those that had followed it.
		repeat := first.From <= later.From && slices.ContainsFunc(requests, c.forgettable)
		// The network can still deliver a request whose sender has given up on it.
		ghost := c.unheard(last) && last.From <= later.From+c.Transit
		if known && last.From > later.From && !repeat && !ghost {
			c.report(OrderHolds, "%s arrived at %s, after %s of the same key at %s", job.ID, last.From, later.Job, later.From)
		}
		if !known || first.From < later.From {
			overtaker[job.Key] = first
		}
	}
}

// checkDrain finds jobs that never left, and a backlog that stood still when nothing was wrong.
func (c *checker) checkDrain() {
	for _, job := range c.Jobs {
		if job.State == queue.Queued {
			c.report(BacklogDrains, "%s is still queued", job.ID)
		}
	}
	last := c.Calm
	for _, r := range c.Requests {
		if r.From-last > c.Patience {
			c.report(BacklogDrains, "nothing arrived from %s to %s", last, r.From)
		}
		last = max(last, r.From)
	}
}
