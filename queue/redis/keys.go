package redis

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/egressshaper/egress-shaper/queue"
)

// routeKeys are the names of one route's keys. They share a hash tag, and so a Cluster slot.
// Those that are the store's own have two colons, where no routing key can collide with them.
type routeKeys struct {
	jobs, letters                      string
	meta, lease, waiters, freed, wake  string
	checkpoint, expiries, receiptStart string
	// all is in the order that lua/route.lua expects.
	all []string
}

func newRouteKeys(prefix string, options queue.Options) (routeKeys, error) {
	if options.Route == "" || strings.ContainsAny(options.Route, "{}") {
		return routeKeys{}, fmt.Errorf("a route on Redis cannot be named %q", options.Route)
	}
	if options.RoutingKey == "jobs" || strings.HasPrefix(options.RoutingKey, ":") {
		return routeKeys{}, fmt.Errorf("dead_letter_queue.routing_key: %q would name one of the route's other keys", options.RoutingKey)
	}
	public := prefix + ":{" + options.Route + "}:"
	own, dlq := public+":", cmp.Or(options.RoutingKey, "dlq")
	k := routeKeys{
		jobs: public + "jobs", letters: public + dlq,
		meta: own + "meta", lease: own + "lease", waiters: own + "waiters", freed: own + "freed", wake: own + "wake",
		checkpoint: own + "checkpoint", expiries: own + "checkpoint-expiries", receiptStart: own + "receipt:",
	}
	k.all = []string{
		k.jobs, k.meta, k.lease, k.wake, own + "board",
		own + "ids", own + "key-depths", own + "progress",
		own + "outcomes:chosen", own + "order:chosen", own + "outcomes:made", own + "order:made",
		k.letters, own + "letter-facts:" + dlq, own + "letter-twins:" + dlq, own + "letter-ids:" + dlq,
		own + "replies", own + "replies:older",
	}
	return k, nil
}
