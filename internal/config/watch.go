package config

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"time"
)

// Watch polls content, not file events, so it makes no difference whether a file is written in
// place, renamed over, removed and made again, or swapped behind a symbolic link.
const (
	pollEvery = 500 * time.Millisecond
	// settleTime is how long changed files must stay the same before they are believed.
	settleTime = time.Second
	// shrunkSettleTime is the same where a file has lost lines, as a half-written one has.
	shrunkSettleTime = 5 * time.Second
	// retryEvery is how often a valid config that could not be applied is offered again.
	retryEvery = 10 * time.Second
)

// Reloader is told what Watch finds.
type Reloader interface {
	// Apply puts a valid config in force. After an error the old one must still be.
	Apply(ctx context.Context, next *Config) error
	// Refused is told why a change is not in force.
	Refused(err error)
}

// watcher is the state of one Watch.
type watcher struct {
	reloader Reloader
	inForce  *Config
	// seen is the files as they were last read, and due is when to load them, or zero.
	seen snapshot
	due  time.Time
}

// Watch follows the config's files until ctx ends. A value on now loads them without waiting:
// whoever sends it vouches that they are whole.
func (c *Config) Watch(ctx context.Context, now <-chan os.Signal, reloader Reloader) {
	w := watcher{reloader: reloader, inForce: c, seen: c.files}
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	poll, piped := ticker.C, false
	for _, file := range c.files {
		piped = piped || file.once
	}
	if piped || len(c.files) == 0 {
		poll = nil
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-poll:
			if !w.see(w.seen.again()) && !w.due.IsZero() && !time.Now().Before(w.due) {
				w.reload(ctx, false)
			}
		case <-now:
			if piped {
				reloader.Refused(errors.New("the config came through a pipe, which cannot be read again"))
			} else {
				w.reload(ctx, true)
			}
		}
	}
}

// see reports whether the files have changed since the last look, and if so starts the wait anew.
func (w *watcher) see(files snapshot) bool {
	if maps.Equal(files, w.seen) {
		return false
	}
	wait := settleTime
	for path, old := range w.inForce.files {
		if file, ok := files[path]; ok && file.problem == "" && shrunk(old.data, file.data) {
			wait = shrunkSettleTime
		}
	}
	w.seen, w.due = files, time.Now().Add(wait)
	return true
}

// shrunk reports whether a text has fewer lines than before, or has lost its last line break.
func shrunk(old, now string) bool {
	return strings.Count(now, "\n") < strings.Count(old, "\n") || strings.HasSuffix(old, "\n") && !strings.HasSuffix(now, "\n")
}

func (w *watcher) reload(ctx context.Context, vouched bool) {
	next, files, err := load(w.inForce.source)
	if !vouched && !w.holds(files) {
		w.see(files)
		return
	}
	w.seen, w.due = files, time.Time{}
	if err == nil && !vouched {
		err = w.cutShort(files)
	}
	if err == nil {
		err = w.inForce.canBecome(next)
	}
	if err != nil {
		w.reloader.Refused(err)
		return
	}
	if err := w.reloader.Apply(ctx, next); err != nil {
		w.due = time.Now().Add(retryEvery)
		w.reloader.Refused(err)
		return
	}
	w.inForce = next
}

// holds reports whether every one of the files has been seen to settle as it is.
func (w *watcher) holds(files snapshot) bool {
	for path, file := range files {
		if seen, ok := w.seen[path]; !ok || seen != file {
			return false
		}
	}
	return true
}

// cutShort finds a file that is the old one up to the middle of a line, as a writer that died or
// a full disk leaves it. No wait makes that believable.
func (w *watcher) cutShort(files snapshot) error {
	for path, old := range w.inForce.files {
		file, ok := files[path]
		lost, isStart := strings.CutPrefix(old.data, file.data)
		if ok && isStart && !strings.HasSuffix(file.data, "\n") && strings.TrimSpace(lost) != "" && strings.Contains(lost, "\n") {
			return fmt.Errorf("%s looks cut short; if it is whole, end it with a line break or send SIGHUP", path)
		}
	}
	return nil
}

// canBecome refuses the changes that are unsafe to apply in part or by accident.
func (c *Config) canBecome(next *Config) error {
	switch {
	case next.Backend != c.Backend:
		return fmt.Errorf("queue_backend changes from %s to %s, which needs a restart", c.Backend, next.Backend)
	case len(c.Auth.Tokens) > 0 && len(next.Auth.Tokens) == 0 && !next.Auth.None:
		return errors.New("every token is gone; to let anyone in, write `auth: none`")
	}
	return nil
}
