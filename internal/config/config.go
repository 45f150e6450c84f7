// Package config reads a process's settings from flags, SHAPER_* variables and a YAML file, in
// that order of precedence, and follows the file as it changes.
package config

import (
	"log/slog"
	"reflect"
	"time"

	"github.com/egressshaper/egress-shaper/internal/api"
	"github.com/egressshaper/egress-shaper/queue/kafka"
	"github.com/egressshaper/egress-shaper/queue/redis"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// Config is a process's settings. The field tags are the keys of the file.
type Config struct {
	Listen string `mapstructure:"listen"`
	// AdvertiseURL is where other nodes reach this one. Empty means the bound address.
	AdvertiseURL string       `mapstructure:"advertise_url"`
	Backend      Backend      `mapstructure:"queue_backend"`
	Embedded     Embedded     `mapstructure:"embedded"`
	Redis        redis.Config `mapstructure:"redis"`
	Kafka        kafka.Config `mapstructure:"kafka"`
	Auth         api.Auth     `mapstructure:"auth"`
	// OnBackendDown is what producers meet while the store is away.
	OnBackendDown OnBackendDown `mapstructure:"on_backend_down"`
	// ShutdownGrace is how long a stop waits for requests under way.
	ShutdownGrace time.Duration `mapstructure:"shutdown_grace"`
	Log           Log           `mapstructure:"log"`

	// Routes have the top level's route keys merged in.
	Routes []route.Config
	// ListenGiven tells a Listen that was asked for from the default.
	ListenGiven bool
	// Warnings are things that are allowed, but are unlikely to be meant.
	Warnings []string

	source Source
	files  snapshot
}

// Backend names a kind of store.
type Backend string

// The back ends.
const (
	EmbeddedBackend Backend = "embedded"
	RedisBackend    Backend = "redis"
	KafkaBackend    Backend = "kafka"
)

// Embedded is the embedded store's settings.
type Embedded struct {
	Path string `mapstructure:"path"`
}

// OnBackendDown is a policy for jobs that arrive while the store is away.
type OnBackendDown string

// Reject answers 503.
const Reject OnBackendDown = "reject"

// Log is what is logged, and in what form.
type Log struct {
	Level  LogLevel  `mapstructure:"level"`
	Format LogFormat `mapstructure:"format"`
}

// LogLevel is debug, info, warn or error.
type LogLevel string

// Level makes a LogLevel a slog.Leveler.
func (l LogLevel) Level() slog.Level {
	var level slog.Level
	_ = level.UnmarshalText([]byte(l)) // Load has checked it
	return level
}

// LogFormat is the form of a log line.
type LogFormat string

// The log formats.
const (
	LogText LogFormat = "text"
	LogJSON LogFormat = "json"
)

// Default returns the settings of a process that lacks only routes.
func Default() Config {
	return Config{
		Listen:        "127.0.0.1:8080",
		Backend:       EmbeddedBackend,
		Embedded:      Embedded{Path: "./shaper-data"},
		Redis:         redis.DefaultConfig(),
		Kafka:         kafka.DefaultConfig(),
		OnBackendDown: Reject,
		ShutdownGrace: 25 * time.Second,
		Log:           Log{Level: "info", Format: LogText},
	}
}

// NeedsRestart names the settings that differ in next and that a running process cannot change.
func (c *Config) NeedsRestart(next *Config) []string {
	var keys []string
	differ := func(key string, old, now any) {
		if !reflect.DeepEqual(old, now) {
			keys = append(keys, key)
		}
	}
	differ("listen", c.Listen, next.Listen)
	differ("advertise_url", c.AdvertiseURL, next.AdvertiseURL)
	differ("embedded", c.Embedded, next.Embedded)
	differ("redis", c.Redis, next.Redis)
	differ("kafka", c.Kafka, next.Kafka)
	differ("shutdown_grace", c.ShutdownGrace, next.ShutdownGrace)
	differ("log.format", c.Log.Format, next.Log.Format)
	return keys
}
