package redis

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const override = "or set redis.allow_volatile: true to accept the loss of jobs"

// errClusterNode means that the URL names one node of a Cluster, which is enough to find the rest.
var errClusterNode = errors.New("this is a node of a Cluster")

// needed are the commands that the scripts and WAIT need, as lua/permissions.lua takes them.
var needed = []any{
	"time", "wait 0 0", "exists KEY", "unlink KEY", "pexpire KEY 1", "pttl KEY", "get KEY", "set KEY v",
	"rename KEY KEY", "xadd KEY * f v", "xdel KEY 1", "xlen KEY", "xrange KEY - +",
	"hset KEY f v", "hget KEY f", "hmget KEY f", "hgetall KEY", "hdel KEY f", "hexists KEY f", "hincrby KEY f 1",
	"hlen KEY", "hscan KEY 0", "rpush KEY v", "llen KEY", "lindex KEY 0", "lrange KEY 0 0", "ltrim KEY 0 0",
	"zadd KEY 0 m", "zrem KEY m", "zrange KEY 0 0", "sadd KEY m", "smembers KEY",
}

// checkFitness refuses a Redis that could not keep the store's promises. It writes nothing.
func (b *backend) checkFitness(ctx context.Context) error {
	err := b.link.each(ctx, func(ctx context.Context, s *server) error {
		about, err := s.inspect(ctx)
		if err != nil {
			return err
		}
		if about["cluster_enabled"] == "1" && b.link.cluster == nil {
			return errClusterNode
		}
		return unfit(about, b.link.config.AllowVolatile)
	})
	if err != nil {
		return err
	}
	denied, err := b.link.run(ctx, permissionsScript, []string{b.link.config.Prefix + ":{any}:jobs"}, needed...)
	if err == nil && len(denied) > 0 {
		err = explain(b.link.name, fmt.Errorf("the user lacks permission for %v (docs/redis.md lists the ACL rules that are needed)", denied))
	}
	return err
}

func unfit(about info, allowVolatile bool) error {
	major, _, _ := strings.Cut(about["redis_version"], ".")
	switch version, _ := strconv.Atoi(major); {
	case about["redis_mode"] == "sentinel" || about["server_mode"] == "sentinel":
		return errors.New("this is a sentinel: list it in redis.sentinel.addrs, and name the primary in redis.sentinel.master")
	case version < 7:
		return fmt.Errorf("its version is %q; Redis 7.0 or later, or Valkey, is needed", about["redis_version"])
	case about["role"] == "slave":
		return errors.New("this is a replica: give the primary's address, or use redis.sentinel")
	case allowVolatile:
		return nil
	case about["aof_enabled"] != "1" && !about.hasReplica():
		return errors.Join(evictable(about), errors.New("it has neither an append-only file nor a replica, "+
			"so a restart would lose accepted jobs: set `appendonly yes` in Redis, "+override))
	}
	return evictable(about)
}

// evictable counts the volatile-* policies too, since they can evict a lease.
func evictable(about info) error {
	if policy := about["maxmemory_policy"]; policy != "noeviction" && policy != "" {
		return fmt.Errorf("its maxmemory-policy is %s, so it can evict jobs or leases: set `maxmemory-policy noeviction` in Redis, %s", policy, override)
	}
	return nil
}
