package redis

import (
	"crypto/sha1"
	"embed"
	"encoding/binary"
	"encoding/hex"
	"time"
)

// One script call takes at most this much, so that it holds Redis for a few milliseconds and a
// lease is never kept waiting. The count also keeps Lua's unpack under its limit.
const (
	chunkItems = 500
	chunkBytes = 1 << 20
)

//go:embed lua/*.lua
var sources embed.FS

// script is a Lua script, joined from the files that it needs.
type script struct {
	source, sha string
	// durable scripts wait for replicas.
	durable bool
}

// Only the scripts that take in new data are refused at maxmemory. Those that read may write too,
// which also keeps them from answering on a primary that has been demoted.
const (
	grows  = "#!lua\n"
	drains = "#!lua flags=allow-oom\n"
)

var (
	appendScript        = newScript(grows, "route", "clock", "ids", "letters", "append").replicated()
	addLettersScript    = newScript(grows, "route", "clock", "letters", "add_letters").replicated()
	settleScript        = newScript(drains, "route", "clock", "ids", "letters", "replies", "settle").replicated()
	removeLettersScript = newScript(drains, "route", "clock", "letters", "remove_letters").replicated()
	postScript          = newScript(drains, "route", "clock", "notes", "post").replicated()
	saveScript          = newScript(drains, "clock", "notes", "save").replicated()
	claimScript         = newScript(drains, "clock", "history", "claim").replicated()
	releaseScript       = newScript(drains, "clock", "release")
	checkpointScript    = newScript(drains, "clock", "checkpoint")
	openScript          = newScript(drains, "clock", "history", "open")
	adoptScript         = newScript(drains, "route", "clock", "ids", "letters", "adopt")
	forgetScript        = newScript(drains, "route", "clock", "ids", "forget")
	readScript          = newScript(drains, "route", "clock", "entries", "read")
	fetchScript         = newScript(drains, "route", "clock", "entries", "fetch")
	listLettersScript   = newScript(drains, "route", "clock", "entries", "list_letters")
	lookupScript        = newScript(drains, "route", "clock", "ids", "letters", "replies", "lookup")
	stateScript         = newScript(drains, "route", "clock", "letters", "state")
	formatScript        = newScript(drains, "format")
	registerScript      = newScript(drains, "register")
	permissionsScript   = newScript(drains, "permissions")
)

func newScript(shebang string, files ...string) *script {
	source := []byte(shebang)
	for _, name := range files {
		text, err := sources.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		source = append(source, text...)
	}
	sum := sha1.Sum(source)
	return &script{source: string(source), sha: hex.EncodeToString(sum[:])}
}

func (s *script) replicated() *script {
	s.durable = true
	return s
}

// call is one run of a script.
type call struct {
	keys []string
	args []any
}

// command spells the call out. With whole it carries the source, for a server that lacks it.
func (s *script) command(c call, whole bool) []any {
	words := append(make([]any, 0, 3+len(c.keys)+len(c.args)), "evalsha", s.sha, len(c.keys))
	if whole {
		words[0], words[1] = "eval", s.source
	}
	for i := range c.keys {
		words = append(words, &c.keys[i]) // a pointer, which needs no allocation
	}
	return append(words, c.args...)
}

// plan packs the small fields of a batch into one argument, which Lua's struct.unpack reads faster
// than Redis parses many.
type plan []byte

// texts appends strings, each as I4c0.
func (p plan) texts(texts ...string) plan {
	for _, text := range texts {
		p = append(binary.BigEndian.AppendUint32(p, uint32(len(text))), text...)
	}
	return p
}

// flag appends a B.
func (p plan) flag(set bool) plan {
	if set {
		return append(p, 1)
	}
	return append(p, 0)
}

// fingerprint appends a c8.
func (p plan) fingerprint(sum uint64) plan { return binary.BigEndian.AppendUint64(p, sum) }

// twins appends the two names at most that a job or a letter has.
func (p plan) twins(names []string) plan {
	var pair [2]string
	copy(pair[:], names)
	return p.texts(pair[0], pair[1])
}

// reply is an array from one of the scripts. An element that is missing or nil reads as zero.
type reply []any

func element[T any](r reply, i int) (value T) {
	if i < len(r) {
		value, _ = r[i].(T)
	}
	return value
}

func (r reply) text(i int) string    { return element[string](r, i) }
func (r reply) number(i int) int     { return int(element[int64](r, i)) }
func (r reply) list(i int) reply     { return element[[]any](r, i) }
func (r reply) time(i int) time.Time { return time.UnixMicro(element[int64](r, i)) }

func (r reply) duration(i int) time.Duration {
	return time.Duration(element[int64](r, i)) * time.Microsecond
}

// asReply takes any other value as an array of one.
func asReply(value any) reply {
	if list, ok := value.([]any); ok {
		return list
	}
	return reply{value}
}
