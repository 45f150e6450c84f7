package node

import (
	"context"
	"log/slog"

	"github.com/egressshaper/egress-shaper/internal/config"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/embedded"
	"github.com/egressshaper/egress-shaper/queue/kafka"
	"github.com/egressshaper/egress-shaper/queue/redis"
)

// OpenBackend connects to the store that a config names.
func OpenBackend(ctx context.Context, cfg *config.Config, log *slog.Logger) (queue.Backend, error) {
	switch cfg.Backend {
	case config.RedisBackend:
		return redis.Open(ctx, cfg.Redis, log)
	case config.KafkaBackend:
		return kafka.Open(ctx, cfg.Kafka, log)
	default:
		return embedded.Open(cfg.Embedded.Path, log)
	}
}
