package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/kafka/internal/broker"
)

// A route's topics are named prefix.route.kind.
const (
	jobsKind    = "jobs"
	journalKind = "journal"
	letterKind  = "dlq"
)

// The journal topic has the journal in one partition, and snapshots of its state in another.
const (
	journalPartition = iota
	snapshotPartition
	journalPartitions
)

const (
	maxRecordBytes = 8 << 20
	// settlingTime is how long a cluster has to bring new topics into service.
	settlingTime = 30 * time.Second
)

// topicPlan is a topic that a route needs.
type topicPlan struct {
	name       string
	partitions int
	// required are the settings without which jobs could be lost.
	required map[string]string
	// foreign marks a topic that the user named, and that may have other uses.
	foreign bool
}

func (b *backend) topic(route, kind string) string { return b.config.Prefix + "." + route + "." + kind }

func (b *backend) letterTopic(options queue.Options) string {
	return cmp.Or(options.RoutingKey, b.topic(options.Route, letterKind))
}

func (b *backend) plans(options queue.Options) []topicPlan {
	size := strconv.Itoa(maxRecordBytes)
	// Records go only when the shaper deletes them, never by age or size.
	jobs := map[string]string{
		"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1", "message.timestamp.type": "LogAppendTime",
	}
	journal := maps.Clone(jobs)
	journal["max.message.bytes"] = size
	return []topicPlan{
		{name: b.topic(options.Route, journalKind), partitions: journalPartitions, required: journal},
		{name: b.topic(options.Route, jobsKind), partitions: 1, required: jobs},
		{
			name: b.letterTopic(options), partitions: 1, foreign: options.RoutingKey != "",
			required: map[string]string{"cleanup.policy": "compact", "max.message.bytes": size},
		},
	}
}

// prepare creates the topics that a route lacks, and checks those that it has.
func (b *backend) prepare(ctx context.Context, options queue.Options) error {
	plans := b.plans(options)
	var names []string
	for _, plan := range plans {
		if !topicName.MatchString(plan.name) {
			return fmt.Errorf("kafka: %q cannot be a topic: %s", plan.name, topicRule)
		}
		if plan.name == options.SourceTopic || slices.Contains(names, plan.name) {
			return fmt.Errorf("kafka: route %s has two uses for topic %s; change its source_topic or routing_key", options.Route, plan.name)
		}
		names = append(names, plan.name)
	}
	if err := b.checkSource(ctx, options.SourceTopic); err != nil {
		return err
	}
	return patiently(ctx, func() error {
		cluster, err := b.client.Describe(ctx, names)
		if err != nil {
			return err
		}
		var missing []broker.Topic
		replicas := cmp.Or(b.config.ReplicationFactor, min(3, cluster.Brokers))
		for _, plan := range plans {
			if leaders, exists := cluster.Topics[plan.name]; !exists {
				missing = append(missing, plan.topic(replicas))
			} else if len(leaders) < plan.partitions {
				return fmt.Errorf("kafka: topic %s has %d partition, and needs %d", plan.name, len(leaders), plan.partitions)
			} else if has := cluster.Replicas[plan.name]; has < replicas {
				b.log.Warn("a topic has fewer replicas than the cluster allows", "topic", plan.name, "replicas", has, "wanted", replicas)
			}
		}
		if len(missing) > 0 {
			if err := b.client.Create(ctx, missing); err != nil {
				return err
			}
		}
		for _, plan := range plans {
			if err := b.enforce(ctx, plan, cmp.Or(cluster.Replicas[plan.name], replicas)); err != nil {
				return err
			}
		}
		return nil
	})
}

// needs returns the required settings, with those that keep an acknowledged record through a broker's loss.
func (plan topicPlan) needs(replicas int) map[string]string {
	settings := maps.Clone(plan.required)
	if replicas > 1 {
		settings["min.insync.replicas"], settings["unclean.leader.election.enable"] = strconv.Itoa((replicas+1)/2), "false"
	}
	return settings
}

// meets reports whether a setting's value will do. A number above zero is the least that will.
func meets(value, needed string) bool {
	has, _ := strconv.Atoi(value)
	least, _ := strconv.Atoi(needed)
	return value == needed || least > 0 && has >= least
}

func (plan topicPlan) topic(replicas int) broker.Topic {
	settings := map[string]string{
		"min.insync.replicas": "1", "unclean.leader.election.enable": "false",
		"max.message.bytes": strconv.Itoa(maxRecordBytes),
		// Disk is freed a segment at a time, and the newest is never compacted.
		"segment.bytes": strconv.Itoa(64 << 20), "segment.ms": strconv.FormatInt(time.Hour.Milliseconds(), 10),
	}
	maps.Copy(settings, plan.needs(replicas))
	return broker.Topic{Name: plan.name, Partitions: plan.partitions, Replicas: replicas, Settings: settings}
}

// enforce gives a topic its required settings. It lacks them if a producer or a consumer came
// first, and the broker created it with its defaults.
func (b *backend) enforce(ctx context.Context, plan topicPlan, replicas int) error {
	settings, err := b.client.Settings(ctx, plan.name)
	if err != nil {
		return err
	}
	needs, wrong := plan.needs(replicas), map[string]string{}
	var wanted []string
	for _, name := range slices.Sorted(maps.Keys(needs)) {
		if value := needs[name]; !meets(settings[name], value) {
			wrong[name], wanted = value, append(wanted, name+"="+value)
		}
	}
	if len(wrong) == 0 {
		return nil
	}
	need := fmt.Sprintf("kafka: topic %s needs %s, or jobs could be lost", plan.name, strings.Join(wanted, ", "))
	if plan.foreign {
		return errors.New(need + "; set that, or give a routing_key that is not a topic yet")
	}
	if err := b.client.Alter(ctx, plan.name, wrong); err != nil {
		return fmt.Errorf("%s: %w", need, err)
	}
	b.log.Info("changed a topic's settings so that it keeps every job", "topic", plan.name, "settings", strings.Join(wanted, ","))
	broker.Pause(ctx, restTime) // brokers learn of the change a moment after the controller
	return nil
}

// checkSource makes sure that a source topic, if there is one, can be read.
func (b *backend) checkSource(ctx context.Context, topic string) error {
	if topic == "" {
		return nil
	}
	first := broker.Partition{Topic: topic}
	end, err := b.client.End(ctx, first)
	if err == nil {
		_, err = b.client.Read(ctx, broker.Cursor{Partition: first, Offset: end}, 1)
	}
	if errors.Is(err, broker.ErrNoTopic) {
		return fmt.Errorf("kafka: source_topic %s does not exist at %s", topic, strings.Join(b.config.Brokers, ","))
	}
	return err
}

// patiently calls do again while brokers answer that they are not ready.
func patiently(ctx context.Context, do func() error) error {
	for start := time.Now(); ; {
		if err := do(); !broker.Unsettled(err) || time.Since(start) > settlingTime || !broker.Pause(ctx, 100*time.Millisecond) {
			return err
		}
	}
}
