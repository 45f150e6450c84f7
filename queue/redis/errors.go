package redis

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/egressshaper/egress-shaper/queue"
)

var errClosed = errors.New("the connection to Redis has been closed")

// failure is an error fit to show: it names the server and the cause.
type failure struct {
	text  string
	cause error
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.cause }

// explain makes a failure of an error from the named server.
func explain(name string, err error) error {
	if _, done := errors.AsType[*failure](err); done || err == nil {
		return err
	}
	f := &failure{text: strings.TrimPrefix(err.Error(), "redis: "), cause: err}
	// A server that does not know AUTH or HELLO quotes their arguments, perhaps cut short.
	f.text, _, _ = strings.Cut(f.text, ", with args beginning with")
	f.text = strings.ReplaceAll(f.text, "\n", "; ")
	switch {
	case errors.Is(err, goredis.Nil): // no script answers nil
		f.text = "no sentinel knows that name (check redis.sentinel.master)"
	case hasCode(err, "OOM"):
		f.text, f.cause = queue.ErrNoSpace.Error()+": it is at maxmemory", queue.ErrNoSpace
	case hasCode(err, "NOAUTH", "WRONGPASS"):
		f.text += " (check the username and password)"
	case hasCode(err, "NOPERM"):
		f.text += " (docs/redis.md lists the ACL rules that are needed)"
	case hasCode(err, "READONLY"):
		f.text += " (give the primary's address, or use redis.sentinel)"
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		f.text = "no answer in time: " + f.text
	case broken(err):
		f.text = "the connection was closed: " + f.text
	}
	f.text = "redis " + name + ": " + f.text
	return f
}

// hasCode reports whether Redis answered with an error of one of these kinds.
func hasCode(err error, codes ...string) bool {
	answer, ok := errors.AsType[goredis.Error](err)
	if !ok {
		return false
	}
	code, _, _ := strings.Cut(answer.Error(), " ")
	return slices.Contains(codes, code)
}

// answered reports whether the error is Redis's own, so that the connection is sound.
func answered(err error) bool {
	_, ok := errors.AsType[goredis.Error](err)
	return ok
}

// broken reports whether an open connection failed, so that a new one may well work.
func broken(err error) bool {
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		return !strings.HasPrefix(call.Syscall, "connect") && call.Syscall != "socket"
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// moving reports whether a Cluster's slot has gone, or is going, to another node.
func moving(err error) bool { return hasCode(err, "MOVED", "ASK", "TRYAGAIN") }
