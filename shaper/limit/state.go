package limit

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"time"
)

// A saved state is a version, a head and then uses, all as varints. The head is for a limiter of
// the same algorithm. The uses say what was taken when, which any algorithm can load.
const stateVersion = 1

const (
	leakyState byte = iota
	tokenState
	fixedState
	logState
	counterState
)

// ErrNewerState means that a later version of the program saved the state.
var ErrNewerState = errors.New("the limiter's state has a newer format")

var errDamaged = errors.New("the limiter's state is damaged")

type head struct {
	kind   byte
	period time.Duration
	mark   Time
	used   float64
	// debt is a multiple of used, so that it can shrink with a smaller limit.
	debt float64
}

// use is an amount that was taken no later than at.
type use struct {
	at     Time
	amount float64
}

func (h head) append(to []byte, now Time) []byte {
	to = binary.AppendVarint(append(to, stateVersion, h.kind), int64(h.period))
	return appendAmount(appendAmount(binary.AppendVarint(to, int64(h.mark-now)), h.used), h.debt)
}

func (u use) append(to []byte, now Time) []byte {
	if u.amount <= 0 {
		return to
	}
	return appendAmount(binary.AppendVarint(to, int64(u.at-now)), u.amount)
}

// appendAmount puts a float's exponent last in the varint, so that round numbers are short.
func appendAmount(to []byte, amount float64) []byte {
	return binary.AppendUvarint(to, bits.ReverseBytes64(math.Float64bits(amount)))
}

func parseState(state []byte, saved Time) (head, []use, error) {
	switch {
	case len(state) > 0 && state[0] > stateVersion:
		return head{}, nil, fmt.Errorf("%w: %d, where this program reads %d", ErrNewerState, state[0], stateVersion)
	case len(state) < 2 || state[0] != stateVersion || state[1] > counterState:
		return head{}, nil, errDamaged
	}
	r := stateReader{rest: state[2:]}
	h := head{kind: state[1], period: r.instant(0), mark: r.instant(saved), used: r.amount(), debt: r.amount()}
	var uses []use
	for len(r.rest) > 0 {
		uses = append(uses, use{r.instant(saved), r.amount()})
	}
	if r.damaged {
		return head{}, nil, errDamaged
	}
	return h, uses, nil
}

type stateReader struct {
	rest    []byte
	damaged bool
}

func (r *stateReader) skip(n int, valid bool) {
	if n <= 0 || !valid {
		r.rest, r.damaged = nil, true
		return
	}
	r.rest = r.rest[n:]
}

func (r *stateReader) instant(base Time) Time {
	relative, n := binary.Varint(r.rest)
	r.skip(n, true)
	return min(max(base+min(max(Time(relative), Always), Never), Always), Never/2)
}

func (r *stateReader) amount() float64 {
	packed, n := binary.Uvarint(r.rest)
	amount := math.Float64frombits(bits.ReverseBytes64(packed))
	r.skip(n, amount >= 0 && amount < 1e100)
	return amount
}
