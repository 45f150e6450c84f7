package limit

import (
	"sort"
	"time"
)

// A log is exact up to exactEntries. Past that, entries in the same grain of the window merge under
// the later time, which holds them at most a grain too long and bounds the log's size.
const (
	exactEntries = 256
	grains       = 512
)

// slidingLog remembers what was taken when, so that no window of its length holds more than count.
type slidingLog struct {
	count  float64
	length time.Duration
	// entries are in order of time. Their totals run on from gone, the total of those dropped.
	entries []entry
	gone    float64
}

type entry struct {
	at    Time
	total float64
}

func newLog(count float64, length time.Duration) *slidingLog {
	return &slidingLog{count: count, length: length}
}

// totalBefore returns the running total without the entries from i on.
func (l *slidingLog) totalBefore(i int) float64 {
	if i == 0 {
		return l.gone
	}
	return l.entries[i-1].total
}

func (l *slidingLog) total() float64 { return l.totalBefore(len(l.entries)) }

// expired returns how many entries no longer count at now.
func (l *slidingLog) expired(now Time) int {
	for i := range min(2, len(l.entries)) { // the usual answers
		if l.entries[i].at+l.length > now {
			return i
		}
	}
	return sort.Search(len(l.entries), func(i int) bool { return l.entries[i].at+l.length > now })
}

func (l *slidingLog) Next(now Time, ahead, cost float64) Time {
	amount := ahead + min(cost, l.count)
	rounds := periodsOver(amount, l.count, l.count)
	mustGo := l.total() + amount - (rounds+1)*l.count - tiny
	if mustGo > l.gone && len(l.entries) > 0 {
		i := 0
		if l.entries[0].total < mustGo {
			i = sort.Search(len(l.entries)-1, func(i int) bool { return l.entries[i].total >= mustGo })
		}
		now = max(now, l.entries[i].at+l.length)
	}
	return after(now, rounds*float64(l.length))
}

func (l *slidingLog) Room(now Time) float64 {
	return max(0, l.count-(l.total()-l.totalBefore(l.expired(now)))+tiny)
}

func (l *slidingLog) Take(now Time, cost float64) {
	room := l.Room(now)
	if cost <= room+tiny {
		l.note(now, cost)
		return
	}
	if room = max(0, room-tiny); room > tiny {
		l.note(now, room)
	}
	l.owe(now, cost-room)
}

// owe books a debt into a full log as if each part were taken as soon as there is room for it.
func (l *slidingLog) owe(now Time, debt float64) {
	l.drop(l.expired(now))
	rounds := periodsOver(debt, l.count, l.count)
	for i := range l.entries {
		l.entries[i].at = after(l.entries[i].at, rounds*float64(l.length))
	}
	for debt = min(l.count, debt-rounds*l.count); debt > tiny && len(l.entries) > 0; {
		oldest := l.entries[0]
		part := oldest.total - l.gone
		if part > debt+tiny {
			part, l.gone = debt, l.gone+debt
		} else {
			l.drop(1)
		}
		l.add(after(oldest.at, float64(l.length)), part)
		debt -= max(part, tiny)
	}
}

// note records a use, whether or not it fits.
func (l *slidingLog) note(now Time, amount float64) {
	l.drop(l.expired(now))
	l.add(now, amount)
}

func (l *slidingLog) drop(n int) {
	l.gone = l.totalBefore(n)
	if n == len(l.entries) {
		l.entries, l.gone = l.entries[:0], 0
	} else {
		l.entries = l.entries[n:]
	}
}

func (l *slidingLog) add(at Time, amount float64) {
	if n := len(l.entries); n > 0 {
		last, grain := &l.entries[n-1], l.length/grains+1
		if at <= last.at || n >= exactEntries && at/grain == last.at/grain {
			last.at, last.total = max(at, last.at), last.total+amount
			return
		}
	}
	if len(l.entries) == cap(l.entries) { // they are about to be copied: keep the totals small, and so precise
		for i := range l.entries {
			l.entries[i].total -= l.gone
		}
		l.gone = 0
	}
	l.entries = append(l.entries, entry{at, l.total() + amount})
}

func (l *slidingLog) Rested() Time {
	if len(l.entries) == 0 {
		return Always
	}
	return l.entries[len(l.entries)-1].at + l.length
}

func (l *slidingLog) AppendState(to []byte, now Time) []byte {
	return l.appendUses(head{kind: logState, period: l.length, mark: now}.append(to, now), now)
}

// appendUses includes entries that have expired but are still held: a longer window may count them.
func (l *slidingLog) appendUses(to []byte, now Time) []byte {
	for i, e := range l.entries {
		to = use{e.at, e.total - l.totalBefore(i)}.append(to, now)
	}
	return to
}

func (l *slidingLog) Restore(state []byte, saved Time) error {
	old, uses, err := parseState(state, saved)
	if err != nil {
		return err
	}
	if old.kind == logState && old.period == l.length {
		saved = Never // its debts are booked in windows of this length
	}
	l.load(uses, saved)
	return nil
}

func (l *slidingLog) load(uses []use, latest Time) {
	l.entries, l.gone = nil, 0
	for _, u := range uses {
		l.note(min(u.at, latest), u.amount)
	}
}
