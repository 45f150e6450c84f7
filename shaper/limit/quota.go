package limit

import "math"

// quota is what is used of one aligned window and of the one before it. The fixed window and the
// sliding-window counter share it.
type quota struct {
	// used is above the count only after the count was lowered.
	used, previous float64
	// debt did not fit, and is charged to the windows that follow.
	debt float64
}

func (q *quota) charge(cost, count float64) {
	fits := min(cost, max(0, count-q.used))
	if cost-fits < tiny {
		fits = cost
	}
	q.used, q.debt = q.used+fits, q.debt+cost-fits
}

// rolled returns the quota some windows later, at least one.
func (q quota) rolled(windows, count float64) quota {
	next := quota{previous: q.used}
	if windows > 1 {
		next.previous = min(count, max(0, q.debt-(windows-2)*count))
	}
	next.charge(max(0, q.debt-(windows-1)*count), count)
	return next
}

// windowsUntil returns how many windows must end before amount fits under top.
func (q quota) windowsUntil(amount, count, top float64) float64 {
	if q.used+q.debt+amount <= top+tiny {
		return 0
	}
	return max(1, periodsOver(min(q.used, count)+q.debt+amount, count, top))
}

// periodsOver returns how many times count must be taken off amount to bring it down to top.
func periodsOver(amount, count, top float64) float64 {
	if amount <= top+tiny {
		return 0
	}
	return math.Ceil((amount - top - tiny) / count)
}

// restoredQuota loads a window of the same length. A debt shrinks with the count, so that it is
// never paid off over more windows than before.
func restoredQuota(old head, uses []use, count float64) quota {
	q := quota{used: old.used}
	if len(uses) == 2 || len(uses) == 1 && old.used == 0 {
		q.previous = uses[0].amount
	}
	q.charge(old.debt*min(old.used, count), count)
	return q
}

// quotaOf sorts the uses of another rule into the window from start and the one from before.
func quotaOf(uses []use, before, start Time) quota {
	var q quota
	for _, u := range uses {
		if u.at >= start {
			q.used += u.amount
		} else if u.at >= before {
			q.previous += u.amount
		}
	}
	return q
}

// appendState saves a window, whose start or end is the head's mark.
func (q quota) appendState(to []byte, h head, now, start, end Time) []byte {
	if h.used = q.used; q.used > 0 {
		h.debt = q.debt / q.used
	}
	to = use{start - 1, q.previous}.append(h.append(to, now), now)
	return use{min(now, end-1), q.used + q.debt}.append(to, now)
}
