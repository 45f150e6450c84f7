package queuetest

import (
	"bytes"
	"fmt"

	"github.com/egressshaper/egress-shaper/queue"
)

var replyCases = []testCase{{"TheNewestRepliesAreKept", newestRepliesAreKept}}

func newestRepliesAreKept(r *rig) {
	const count, size = 40, 10_000
	r.reconfigure(func(o *queue.Options) { o.ReplyBytes = 10 * size })
	reply := func(i int) []byte { return bytes.Repeat([]byte{byte(i), 0}, size/2) }
	entries := r.enqueue(append(numbered("j", count), anonymous("last"), job("silent"))...)
	for i, e := range entries {
		settlement := r.settlement(e, queue.Delivered)
		if e.Job.ID != "silent" {
			settlement.Reply = reply(i)
		}
		r.settle(settlement)
	}
	for range 2 {
		for i, e := range entries[:count+1] {
			switch got := r.is(e.Job.ID, queue.Delivered).Reply; {
			case i <= count-10:
				equal(r, fmt.Sprint("length of old reply ", i), len(got), 0)
			case i > count-4 || len(got) > 0:
				r.that(bytes.Equal(got, reply(i)), "reply %d is not the one that was given", i)
			}
		}
		equal(r, "length of a reply that was not given", len(r.is("silent", queue.Delivered).Reply), 0)
		r.restart()
	}
}
