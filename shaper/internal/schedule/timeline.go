package schedule

// timeline is a heap of things by time, in the order pushed where times are equal.
// It is not container/heap, whose interface would allocate for each of a million delayed jobs.
type timeline[T any] struct {
	events []event[T]
	pushed uint64
}

type event[T any] struct {
	at    Time
	order uint64
	value T
}

func (h *timeline[T]) next() Time {
	if len(h.events) == 0 {
		return Never
	}
	return h.events[0].at
}

func (h *timeline[T]) push(at Time, value T) {
	h.pushed++
	h.events = append(h.events, event[T]{at, h.pushed, value})
	h.up(len(h.events) - 1)
}

func (h *timeline[T]) pop() T { return h.removeAt(0) }

// remove takes out the first value found that matches.
func (h *timeline[T]) remove(match func(*T) bool) (value T, found bool) {
	for i := range h.events {
		if match(&h.events[i].value) {
			return h.removeAt(i), true
		}
	}
	return value, false
}

func (h *timeline[T]) removeAt(i int) T {
	value, last := h.events[i].value, len(h.events)-1
	h.events[i], h.events[last] = h.events[last], event[T]{}
	h.events = h.events[:last]
	if i < last {
		h.down(i)
		h.up(i)
	}
	if last == 0 && cap(h.events) > chunkSize {
		h.events = nil
	}
	return value
}

func (h *timeline[T]) before(i, j int) bool {
	a, b := &h.events[i], &h.events[j]
	return a.at < b.at || a.at == b.at && a.order < b.order
}

func (h *timeline[T]) up(i int) {
	for parent := (i - 1) / 2; i > 0 && h.before(i, parent); i, parent = parent, (parent-1)/2 {
		h.events[i], h.events[parent] = h.events[parent], h.events[i]
	}
}

func (h *timeline[T]) down(i int) {
	for {
		child := 2*i + 1
		if child+1 < len(h.events) && h.before(child+1, child) {
			child++
		}
		if child >= len(h.events) || !h.before(child, i) {
			return
		}
		h.events[i], h.events[child] = h.events[child], h.events[i]
		i = child
	}
}
