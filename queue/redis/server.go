package redis

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

// replicaGrace is how long writes still need a replica after the last one has gone. A primary that
// is being replaced sees just that, and what it takes alone in that time is thrown away.
const replicaGrace = 5 * time.Second

// server is one primary, and what it last said about itself.
type server struct {
	client *goredis.Client
	name   string
	config *Config
	log    *slog.Logger
	// watched is set while a goroutine listens to the server for changes.
	watched atomic.Bool

	mu          sync.Mutex
	info        info      // nil until the first inspection
	replicaSeen time.Time // zero while writes need no replica
}

// info is the answer to INFO, which managed services allow where they forbid CONFIG.
type info map[string]string

func parseInfo(text string) info {
	fields := info{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields
}

// name changes at a restart and at a promotion, which are when data can have been rolled back.
func (i info) name() string { return i["run_id"] + i["master_replid2"] }

func (i info) number(field string) int64 {
	n, _ := strconv.ParseInt(i[field], 10, 64)
	return n
}

func (i info) hasReplica() bool {
	for n := range i.number("connected_slaves") {
		if strings.Contains(i["slave"+strconv.FormatInt(n, 10)], "state=online") {
			return true
		}
	}
	return false
}

// tight reports whether the server is within a tenth of maxmemory.
func (i info) tight() bool {
	most := i.number("maxmemory")
	return most > 0 && i.number("used_memory")-i.number("mem_not_counted_for_evict") > most/10*9
}

// inspect asks the server about itself.
func (s *server) inspect(ctx context.Context) (info, error) {
	text, err := s.client.Info(ctx).Result()
	if err != nil {
		return nil, err
	}
	now := parseInfo(text)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.info != nil && evictable(s.info) == nil && evictable(now) != nil && !s.config.AllowVolatile {
		s.log.Error("Redis may now lose jobs", "server", s.name, "error", evictable(now))
	}
	switch {
	case now.hasReplica():
		s.replicaSeen = time.Now()
	case !s.replicaSeen.IsZero() && (now.name() != s.info.name() || time.Since(s.replicaSeen) > replicaGrace):
		s.replicaSeen = time.Time{}
		s.log.Warn("Redis has no replica any more", "server", s.name)
	}
	s.info = now
	return now, nil
}

// last returns the result of the latest inspection.
func (s *server) last() info {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.info
}

// replicas returns how many replicas a write must reach.
func (s *server) replicas(ctx context.Context) (int, error) {
	if s.config.WaitForReplicas != nil {
		return *s.config.WaitForReplicas, nil
	}
	if s.last() == nil {
		if _, err := s.inspect(ctx); err != nil {
			return 0, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replicaSeen.IsZero() {
		return 0, nil
	}
	return 1, nil
}

// run makes calls of one script in one round trip. Its error concerns them all, and each answer may
// hold one of its own. With named, it also returns the info.name of the server that ran them.
func (s *server) run(ctx context.Context, script *script, named bool, calls ...call) (answers []*goredis.Cmd, name string, err error) {
	replicas := 0
	if script.durable {
		if replicas, err = s.replicas(ctx); err != nil {
			return nil, "", err
		}
	}
	for whole := false; ; whole = true {
		pipe := s.client.Pipeline()
		var about *goredis.StringCmd
		if named {
			about = pipe.Info(ctx, "server", "replication")
		}
		answers = answers[:0]
		for i, c := range calls {
			answers = append(answers, pipe.Do(ctx, script.command(c, whole && i == 0)...))
		}
		var wait *goredis.Cmd
		if replicas > 0 {
			wait = pipe.Do(ctx, "wait", replicas, replicaTimeout.Milliseconds())
		}
		commands, err := pipe.Exec(ctx)
		for _, command := range commands {
			if command.Err() != nil && !answered(command.Err()) {
				return nil, "", command.Err()
			}
		}
		if !whole && slices.ContainsFunc(answers, func(a *goredis.Cmd) bool { return hasCode(a.Err(), "NOSCRIPT") }) {
			continue
		}
		if !slices.ContainsFunc(answers, func(a *goredis.Cmd) bool { return a.Val() != nil }) || named && about.Err() != nil {
			return nil, "", err
		}
		if named {
			name = parseInfo(about.Val()).name()
		}
		return answers, name, reached(wait, replicas)
	}
}

// reached judges the answer to WAIT, if there was one.
func reached(wait *goredis.Cmd, replicas int) error {
	if wait == nil {
		return nil
	}
	got, err := wait.Int()
	if err == nil && got < replicas {
		return fmt.Errorf("%d of %d replicas confirmed a write within %v (see redis.wait_for_replicas)", got, replicas, replicaTimeout)
	}
	return err
}
