package limit

import "time"

// monday shifts the calendar so that weeks begin on one: 1970 began on a Thursday.
const monday = 3 * day

// calendar cuts local time into periods.
type calendar struct {
	period, origin time.Duration
	zone           *time.Location
}

// offset returns what turns t into a local time whose multiples of the period are edges.
func (c *calendar) offset(t Time) time.Duration {
	offset := c.origin % c.period
	if c.period%(7*day) == 0 {
		offset += monday
	}
	if c.zone == nil || c.zone == time.UTC {
		return offset
	}
	_, seconds := time.Unix(0, int64(c.origin)).Add(t).In(c.zone).Zone()
	return offset + time.Duration(seconds)*time.Second
}

// edgeAfter returns the first edge that is later than t.
func (c *calendar) edgeAfter(t Time) Time {
	offset := c.offset(t)
	return c.onLocalClock(t+c.period-sinceEdge(t+offset, c.period), offset)
}

// edgeBefore returns the last edge that is not later than t.
func (c *calendar) edgeBefore(t Time) Time {
	offset := c.offset(t)
	return min(t, c.onLocalClock(t-sinceEdge(t+offset, c.period), offset))
}

// onLocalClock moves an edge that was worked out across a change of daylight saving, which makes
// days of 23 and 25 hours. An edge whose local time was skipped stays at the change.
func (c *calendar) onLocalClock(edge Time, assumed time.Duration) Time {
	if c.period <= time.Hour {
		return edge
	}
	actual := c.offset(edge)
	if moved := edge + assumed - actual; moved >= edge || c.offset(moved) == actual {
		return moved
	}
	return edge
}
