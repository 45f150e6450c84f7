package send

import "sync/atomic"

// fewSockets is how many connections a route may have even when others have used up the budget.
const fewSockets = 4

// sockets counts the connections of all routes, because the limit on open files is the process's.
var sockets atomic.Int64

// budget is the process's limit on open files. Partners get three quarters of it, so that the
// store and the producers' connections are never starved.
type budget int64

func (p *pool) takeSocket() bool {
	most := int64(p.budget) * 3 / 4
	if p.sockets < fewSockets {
		most = int64(p.budget) * 7 / 8
	}
	if sockets.Add(1) > most {
		sockets.Add(-1)
		return false
	}
	p.sockets++
	return true
}

func (p *pool) freeSocket() {
	p.sockets--
	sockets.Add(-1)
}
