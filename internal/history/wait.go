package history

// checkDue holds a job to its delay and its ttl. Both count from the store's stamp on the job, which
// an owner misreads after a step of that clock, or takes as later than it is when the store is slow.
func (c *checker) checkDue(job *Job) {
	if job.Due == nil || len(job.Requeued) > 0 {
		return
	}
	for _, r := range c.byJob[job.ID] {
		before := Span{-Forever, r.From}
		switch {
		case r.From < job.Due.From && !c.faulted("", before, ClockForward):
			c.report(WaitsAsAsked, "%s arrived at %s, and was delayed until %s", job.ID, r.From, job.Due.From)
		case r.From > job.Due.To+c.Transit && !c.faulted("", before, ClockBack, Freeze, Store):
			c.report(WaitsAsAsked, "%s arrived at %s, and had expired at %s", job.ID, r.From, job.Due.To)
		}
	}
}

// checkPauses finds requests on a paused route, from an owner that was in a state to hear of it.
func (c *checker) checkPauses() {
	for _, pause := range c.Pauses {
		for _, r := range c.Requests {
			if r.From > pause.From+c.Transit && r.From < pause.To && !c.faulted(r.Node, Span{pause.From, r.From}, Freeze, Store) {
				c.report(WaitsAsAsked, "%s arrived at %s, and the route was paused at %s", r.Path, r.From, pause.From)
			}
		}
	}
}
