package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	// callTimeout bounds one round trip, with its retries.
	callTimeout = 2 * time.Second
	// replicaTimeout is how long a write waits for replicas. A call has time for two, since the
	// first may only learn that the server lacks the script.
	replicaTimeout = 800 * time.Millisecond
	poolSize       = 16
)

// go-redis logs every failed dial to standard error. Its errors reach our callers instead.
var silence = sync.OnceFunc(logging.Disable)

// link runs scripts on the primary that holds their keys, whatever the topology.
// It talks to each node directly, because WAIT must share a connection with the write before it.
type link struct {
	config Config
	log    *slog.Logger
	// name says which Redis this is, with no credentials.
	name   string
	secure bool
	// One of these is set. A single client may be one that follows Sentinel.
	single  *goredis.Client
	cluster *goredis.ClusterClient
	servers sync.Map // *goredis.Client to *server
}

func newLink(config Config, log *slog.Logger) (*link, error) {
	o, err := config.options()
	if err != nil {
		return nil, err
	}
	silence()
	l := &link{config: config, log: log, name: o.Addr, secure: o.TLSConfig != nil}
	universal := &goredis.UniversalOptions{
		DB: o.DB, Username: o.Username, Password: o.Password, TLSConfig: o.TLSConfig,
		SentinelUsername: config.Sentinel.Username, SentinelPassword: config.Sentinel.Password,
		MasterName: config.Sentinel.Master,
		Protocol:   2, DisableIdentity: true, MaxRetries: -1, DialerRetries: 1,
		DialTimeout: callTimeout, ReadTimeout: callTimeout, WriteTimeout: callTimeout, ContextTimeoutEnabled: true,
		PoolSize: cmp.Or(o.PoolSize, poolSize), PipelinePoolSize: -1,
		MaintNotificationsConfig: noMaintenance(),
	}
	switch {
	case config.Sentinel.Master != "":
		universal.Addrs = config.Sentinel.Addrs
		l.name = fmt.Sprintf("%q of the sentinels %s", config.Sentinel.Master, strings.Join(universal.Addrs, ", "))
		l.single = goredis.NewFailoverClient(universal.Failover())
	case len(config.Cluster.Addrs) > 0:
		universal.Addrs = config.Cluster.Addrs
		l.name = "cluster " + strings.Join(universal.Addrs, ", ")
		l.cluster = goredis.NewClusterClient(universal.Cluster())
	default:
		universal.Addrs = []string{o.Addr}
		simple := universal.Simple()
		simple.Network = o.Network
		l.single = goredis.NewClient(simple)
	}
	return l, nil
}

func noMaintenance() *maintnotifications.Config {
	return &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
}

func (l *link) close() error {
	if l.cluster != nil {
		return l.cluster.Close()
	}
	return l.single.Close()
}

func (l *link) server(client *goredis.Client) *server {
	found, ok := l.servers.Load(client)
	if !ok {
		name := l.name
		if l.cluster != nil {
			name = client.Options().Addr
		}
		found, _ = l.servers.LoadOrStore(client, &server{client: client, name: name, config: &l.config, log: l.log})
	}
	return found.(*server)
}

// primary returns the server that holds key, as far as is known.
func (l *link) primary(ctx context.Context, key string) (*server, error) {
	if l.cluster == nil {
		return l.server(l.single), nil
	}
	client, err := l.cluster.MasterForKey(ctx, key)
	if err != nil {
		return nil, err
	}
	return l.server(client), nil
}

// each visits every primary, concurrently, within the time of one call.
func (l *link) each(ctx context.Context, visit func(context.Context, *server) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	explained := func(ctx context.Context, client *goredis.Client) error {
		s := l.server(client)
		return explain(s.name, visit(ctx, s))
	}
	if l.cluster == nil {
		return explained(ctx, l.single)
	}
	return explain(l.name, l.cluster.ForEachMaster(ctx, explained))
}

// on runs attempt against the primary of key, and again after a broken connection or while the key
// is moving between nodes. So an attempt must be safe to repeat.
func (l *link) on(ctx context.Context, key string, attempt func(context.Context, *server) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for tries := 1; ; tries++ {
		s, err := l.primary(ctx, key)
		if err != nil {
			l.reroute(ctx, err)
			return explain(l.name, err)
		}
		if err = attempt(ctx, s); err == nil {
			return nil
		}
		l.reroute(ctx, err)
		if broken(err) && tries < 3 {
			continue
		}
		if !moving(err) || !sleep(ctx, 25*time.Millisecond) {
			return explain(s.name, err)
		}
	}
}

// reroute has a Cluster's map read again after an error that a stale one could cause.
func (l *link) reroute(ctx context.Context, err error) {
	if l.cluster != nil && err != nil && !errors.Is(err, context.Canceled) && !hasCode(err, "OOM") {
		l.cluster.ReloadState(ctx)
	}
}

// run makes one call.
func (l *link) run(ctx context.Context, script *script, keys []string, args ...any) (reply, error) {
	var result reply
	err := l.on(ctx, keys[0], func(ctx context.Context, s *server) error {
		answers, _, err := s.run(ctx, script, false, call{keys, args})
		if err == nil {
			result, err = asReply(answers[0].Val()), answers[0].Err()
		}
		return err
	})
	return result, err
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
