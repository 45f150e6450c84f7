package history

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

const ms = time.Millisecond

// clean is six jobs of one key, delivered 500 ms apart under a cap of 2/s, with replies that take 10 ms.
func clean() History {
	h := History{Promises: Promises{
		Caps:    []Cap{{Name: "rate", Count: 2, Period: time.Second}},
		Ordered: true, Timeout: time.Second, Grace: 200 * ms, Patience: 10 * time.Second,
	}}
	for i := range 6 {
		h.Jobs = append(h.Jobs, Job{ID: fmt.Sprint("j", i), Key: "a", State: queue.Delivered})
		h.arrive(h.Jobs[i].ID, time.Duration(i)*500*ms)
	}
	return h
}

func (h *History) arrive(id string, at time.Duration) *Request {
	h.Requests = append(h.Requests, Request{Span: Span{at, at + 10*ms}, Job: id, Key: "a", Path: "/x", Cost: 1, Status: 200, Node: "n1"})
	return &h.Requests[len(h.Requests)-1]
}

func (h *History) fault(kind Kind, node string, from, to time.Duration) {
	h.Faults = append(h.Faults, Fault{Span{from, to}, kind, node})
}

// change is one step away from a clean history.
type change func(*History)

func calls(at ...time.Duration) change {
	return func(h *History) {
		for _, at := range at {
			h.arrive("", at)
		}
	}
}

func fault(kind Kind, node string, from, to time.Duration) change {
	return func(h *History) { h.fault(kind, node, from, to) }
}

func capped(limit Cap) change { return func(h *History) { h.Caps = []Cap{limit} } }

// The last job arrives at 2500 ms.
func lastGets(status int, took time.Duration) change {
	return func(h *History) { h.Requests[5].Status, h.Requests[5].To = status, 2500*ms+took }
}

func lastEnds(state queue.JobState, reason queue.Reason) change {
	return func(h *History) { h.Jobs[5].State, h.Jobs[5].Reason = state, reason }
}

func again(id string, at time.Duration) change { return func(h *History) { h.arrive(id, at) } }

func TestEachRuleAndItsExcuses(t *testing.T) {
	repeat, crash := again("j5", 5*time.Second), fault(Crash, "n1", 2505*ms, 2505*ms)
	atMostOnce := func(h *History) { h.AtMostOnce = true }
	replayed := func(h *History) { h.Jobs[5].Requeued = []time.Duration{4 * time.Second} }
	swapped := func(h *History) { h.Requests[1].Job, h.Requests[2].Job = "j2", "j1" }
	cancelledAt := func(at time.Duration) change {
		return func(h *History) { h.Jobs[5].State, h.Jobs[5].Cancel = queue.Cancelled, &Span{0, at} }
	}
	slowLink := func(h *History) { h.Transit = 600 * ms }
	quota := capped(Cap{Count: 6, Period: time.Hour})
	for name, c := range map[string]struct {
		changes []change
		breaks  Rule
	}{
		"clean":                             {nil, ""},
		"a window 1 ns short":               {[]change{calls(3*time.Second - 1)}, CapHolds},
		"a window exactly full":             {[]change{calls(3 * time.Second)}, ""},
		"one request at a thaw":             {[]change{calls(2600 * ms), fault(Freeze, "n1", 2590*ms, 2600*ms)}, ""},
		"two requests at a thaw":            {[]change{calls(2600*ms, 2601*ms), fault(Freeze, "n1", 2590*ms, 2600*ms)}, CapHolds},
		"a request at another node's thaw":  {[]change{calls(2600 * ms), fault(Freeze, "n2", 2590*ms, 2600*ms)}, CapHolds},
		"a full bucket":                     {[]change{capped(Cap{Shape: Bucket, Count: 2, Burst: 3, Period: time.Second}), calls(2500*ms, 2500*ms)}, ""},
		"an overfull bucket":                {[]change{capped(Cap{Shape: Bucket, Count: 2, Burst: 2, Period: time.Second}), calls(2500*ms, 2999*ms)}, CapHolds},
		"both sides of a calendar edge":     {[]change{capped(Cap{Shape: Calendar, Count: 2, Period: time.Second}), calls(3000*ms, 3001*ms)}, ""},
		"one side of a calendar edge":       {[]change{capped(Cap{Shape: Calendar, Count: 2, Period: time.Second}), calls(2999 * ms)}, CapHolds},
		"another key's request":             {[]change{func(h *History) { h.Caps[0].PerKey, h.arrive("", 1).Key = true, "b" }}, ""},
		"the same key's request":            {[]change{func(h *History) { h.Caps[0].PerKey = true }, calls(1)}, CapHolds},
		"a costly request":                  {[]change{func(h *History) { h.Caps[0].ByCost, h.Requests[3].Cost = true, 1.5 }}, CapHolds},
		"a path that the cap leaves out":    {[]change{func(h *History) { h.Caps[0].Prefix, h.arrive("", 1).Path = "/x", "/y" }}, ""},
		"before a cap was in force":         {[]change{func(h *History) { h.Caps[0].During = &Span{time.Second, Forever} }, calls(1)}, ""},
		"a quota after a step":              {[]change{quota, calls(5 * time.Second), fault(ClockForward, "", 3*time.Second, 3*time.Second)}, CapHolds},
		"a quota after a step and a stop":   {[]change{quota, calls(5 * time.Second), fault(ClockForward, "", 3*time.Second, 3*time.Second), fault(Stop, "n1", 4*time.Second, 4*time.Second)}, ""},
		"a quota after a stop and a step":   {[]change{quota, calls(5 * time.Second), fault(ClockForward, "", 4*time.Second, 4*time.Second), fault(Stop, "n1", time.Second, time.Second)}, CapHolds},
		"a forgotten job":                   {[]change{lastEnds("", "")}, AcceptedIsKept},
		"delivered, but it failed":          {[]change{lastGets(500, ms)}, AcceptedIsKept},
		"cancelled unasked":                 {[]change{lastEnds(queue.Cancelled, "")}, AcceptedIsKept},
		"rejected":                          {[]change{lastGets(400, ms), lastEnds(queue.DeadLettered, queue.Rejected)}, ""},
		"rejected, but it was throttled":    {[]change{lastGets(429, ms), lastEnds(queue.DeadLettered, queue.Rejected)}, AcceptedIsKept},
		"unknown after a crash":             {[]change{lastEnds(queue.DeadLettered, queue.Unknown), crash}, ""},
		"unknown after a reload":            {[]change{lastEnds(queue.DeadLettered, queue.Unknown), fault(Handover, "", 2505*ms, 2505*ms)}, AcceptedIsKept},
		"cancelled after it left":           {[]change{cancelledAt(2501 * ms)}, ""},
		"sent after it was cancelled":       {[]change{cancelledAt(2499 * ms)}, CancelledUnsent},
		"a repeat for no reason":            {[]change{repeat}, NoRepeats},
		"a repeat after a crash in flight":  {[]change{repeat, crash}, ""},
		"a crash 50 ms after the reply":     {[]change{repeat, fault(Crash, "n1", 2560*ms, 2560*ms)}, ""},
		"a crash 51 ms after the reply":     {[]change{repeat, fault(Crash, "n1", 2561*ms, 2561*ms)}, NoRepeats},
		"a crash of another node":           {[]change{repeat, fault(Crash, "n2", 2505*ms, 2505*ms)}, NoRepeats},
		"a repeat after a clean stop":       {[]change{repeat, fault(Stop, "n1", 2505*ms, 2510*ms)}, NoRepeats},
		"a reply after the grace":           {[]change{repeat, lastGets(200, 300*ms), fault(Stop, "n1", 2505*ms, 2705*ms)}, ""},
		"a reply after the timeout":         {[]change{repeat, lastGets(200, 2*time.Second)}, ""},
		"a retry":                           {[]change{repeat, lastGets(500, ms)}, ""},
		"a retry before the reply":          {[]change{again("j5", 3*time.Second), lastGets(500, 900*ms)}, NoRepeats},
		"a replay":                          {[]change{repeat, replayed, atMostOnce}, ""},
		"two repeats for one replay":        {[]change{repeat, again("j5", 6*time.Second), replayed}, NoRepeats},
		"at most once, after a crash":       {[]change{repeat, crash, atMostOnce}, NoRepeats},
		"at most once, after a failure":     {[]change{repeat, lastGets(500, ms), atMostOnce}, NoRepeats},
		"at most once, after a throttling":  {[]change{repeat, lastGets(429, ms), atMostOnce}, ""},
		"out of order":                      {[]change{swapped}, OrderHolds},
		"out of order, through a crash":     {[]change{swapped, fault(Crash, "n1", time.Second, time.Second)}, OrderHolds},
		"out of order, on a slow link":      {[]change{swapped, slowLink}, OrderHolds},
		"cut off on a slow link":            {[]change{swapped, slowLink, fault(Network, "", 450*ms, 450*ms)}, ""},
		"out of order, between keys":        {[]change{swapped, func(h *History) { h.Jobs[1].Key = "b" }}, ""},
		"out of order, with a delay":        {[]change{swapped, func(h *History) { h.Jobs[1].Unordered = true }}, ""},
		"overtaken while it was backed off": {[]change{again("j4", 5*time.Second), func(h *History) { h.Requests[4].Status = 500 }}, OrderHolds},
		"before its delay":                  {[]change{func(h *History) { h.Jobs[1].Due = &Span{501 * ms, Forever} }}, WaitsAsAsked},
		"after its ttl":                     {[]change{func(h *History) { h.Jobs[1].Due = &Span{0, 499 * ms} }}, WaitsAsAsked},
		"within a pause":                    {[]change{func(h *History) { h.Pauses = []Span{{499 * ms, 501 * ms}} }}, WaitsAsAsked},
		"around a pause":                    {[]change{func(h *History) { h.Pauses = []Span{{500 * ms, time.Second}} }}, ""},
		"left in the queue":                 {[]change{lastEnds(queue.Queued, "")}, BacklogDrains},
		"a long silence":                    {[]change{calls(13 * time.Second)}, BacklogDrains},
		"a long silence before the calm":    {[]change{calls(13 * time.Second), func(h *History) { h.Calm = 4 * time.Second }}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			h := clean()
			for _, apply := range c.changes {
				apply(&h)
			}
			found := Check(h)
			if (len(found) == 0) != (c.breaks == "") || slices.ContainsFunc(found, func(v Violation) bool { return v.Rule != c.breaks }) {
				t.Errorf("found %v, want the rule %q broken", found, c.breaks)
			}
		})
	}
}
