package redis

import (
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/egressshaper/egress-shaper/queue"
)

// nonceSize is the length of the random part of an id that the store makes.
const nonceSize = 8

// madeID is the id of a job that came with none: its position, so that it needs no index, and a
// nonce, so that it differs from any at that position on another route or after a loss of data.
func madeID(position, nonce string) string {
	var digits [2 * nonceSize]byte
	hex.Encode(digits[:], []byte(nonce))
	return position + "-" + string(digits[:])
}

// originOf returns the nonce and position within an id that madeID could have made, or else "".
func originOf(id string) string {
	cut := len(id) - 2*nonceSize - 1
	if cut < 0 || id[cut] != '-' {
		return ""
	}
	major, minor, _ := strings.Cut(id[:cut], "-")
	if !canonical(major) || !canonical(minor) || strings.ContainsAny(id[cut:], "ABCDEF") {
		return ""
	}
	nonce, err := hex.DecodeString(id[cut+1:])
	if err != nil {
		return ""
	}
	return string(nonce) + id[:cut]
}

// canonical reports whether text is a number as Redis writes it in a position.
func canonical(text string) bool {
	_, err := strconv.ParseUint(text, 10, 64)
	return err == nil && (text == "0" || text[0] != '0')
}

// positionArgs spells positions for a script.
func positionArgs(positions []queue.Position) []any {
	args := make([]any, len(positions))
	for i, position := range positions {
		args[i] = position.String()
	}
	return args
}
