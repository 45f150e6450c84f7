package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

// A request is tried again for retryTime. That rides out a planned change of leader, and still
// gives a producer a quick answer when the cluster is away.
const (
	retryTime  = 1500 * time.Millisecond
	retryPause = 50 * time.Millisecond
)

// Partition names one partition of a topic.
type Partition struct {
	Topic string
	Index int32
}

// Cluster is what a broker knows of its cluster.
type Cluster struct {
	Brokers int
	// Topics has the address of each partition's leader, or "" where it has none.
	// A topic that does not exist is left out.
	Topics map[string][]string
	// Replicas has the number of copies of each topic.
	Replicas map[string]int
}

// Describe asks about topics, and creates none. Nil means all of them.
func (c *Client) Describe(ctx context.Context, topics []string) (Cluster, error) {
	var cluster Cluster
	err := c.onAny(ctx, func(address string) error {
		reply, err := call[*metadata.Response](ctx, c, address, func() protocol.Message {
			return &metadata.Request{TopicNames: topics}
		})
		if err == nil {
			cluster, err = c.learn(reply)
		}
		return err
	})
	return cluster, err
}

func (c *Client) learn(reply *metadata.Response) (Cluster, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	addresses := map[int32]string{}
	for _, b := range reply.Brokers {
		address := net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
		if addresses[b.NodeID] = address; !slices.Contains(c.known, address) {
			c.known = append(c.known, address)
		}
	}
	current := slices.AppendSeq(slices.Clone(c.seeds), maps.Values(addresses))
	c.known = slices.DeleteFunc(c.known, func(address string) bool { return !slices.Contains(current, address) })
	cluster := Cluster{Brokers: len(reply.Brokers), Topics: map[string][]string{}, Replicas: map[string]int{}}
	for _, topic := range reply.Topics {
		if kafka.Error(topic.ErrorCode) == kafka.UnknownTopicOrPartition {
			continue
		}
		if err := failure(topic.ErrorCode, "describe", topic.Name); err != nil {
			return cluster, err
		}
		leaders := make([]string, len(topic.Partitions))
		for _, p := range topic.Partitions {
			if int(p.PartitionIndex) < len(leaders) {
				leaders[p.PartitionIndex], cluster.Replicas[topic.Name] = addresses[p.LeaderID], len(p.ReplicaNodes)
			}
		}
		cluster.Topics[topic.Name] = leaders
	}
	return cluster, nil
}

func (c *Client) leader(ctx context.Context, p Partition) (string, error) {
	c.mu.Lock()
	address := c.leaders[p]
	c.mu.Unlock()
	if address != "" {
		return address, nil
	}
	cluster, err := c.Describe(ctx, []string{p.Topic})
	leaders := cluster.Topics[p.Topic]
	switch {
	case err != nil:
		return "", err
	case int(p.Index) >= len(leaders):
		return "", fmt.Errorf("kafka: topic %s: %w", p.Topic, kafka.UnknownTopicOrPartition)
	case leaders[p.Index] == "":
		return "", fmt.Errorf("kafka: topic %s: %w", p.Topic, kafka.LeaderNotAvailable)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leaders[p] = leaders[p.Index]
	return leaders[p.Index], nil
}

func (c *Client) forget(p Partition) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.leaders, p)
}

// onLeader calls do with a partition's leader, and again while that may have changed.
func (c *Client) onLeader(ctx context.Context, p Partition, do func(address string) error) error {
	for start := time.Now(); ; {
		address, err := c.leader(ctx, p)
		if err == nil {
			if err = do(address); err == nil {
				return nil
			}
			err = blame(address, err)
		}
		if lasting(err) || errors.Is(err, context.Canceled) {
			return err
		}
		c.forget(p)
		if time.Since(start) > retryTime || !Pause(ctx, retryPause) {
			return err
		}
	}
}

// lasting reports whether an error is one that trying again will not mend.
func lasting(err error) bool { return errors.As(err, new(refusal)) }

// Pause waits, and reports whether ctx outlasted the wait.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// failure turns an error code into an error that says what was being done to which topic.
func failure(code int16, verb, topic string) error {
	switch err := kafka.Error(code); {
	case code == 0:
		return nil
	case err == kafka.TopicAuthorizationFailed || err == kafka.ClusterAuthorizationFailed:
		return refuse("no permission to %s topic %s: %w", verb, topic, err)
	case err.Temporary():
		return fmt.Errorf("cannot %s topic %s: %w", verb, topic, err)
	default:
		return refuse("cannot %s topic %s: %w", verb, topic, err)
	}
}

// only returns the one element that a reply to a request about one thing has.
func only[T any](list []T) (element T, err error) {
	if len(list) != 1 {
		return element, errMalformed
	}
	return list[0], nil
}

// Unsettled reports whether a broker answered that it is not ready, as for a topic that was just made.
func Unsettled(err error) bool {
	var code kafka.Error
	return errors.As(err, &code) && code.Temporary()
}
