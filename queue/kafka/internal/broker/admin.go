package broker

import (
	"context"
	"fmt"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/createtopics"
	"github.com/segmentio/kafka-go/protocol/describeconfigs"
	alter "github.com/segmentio/kafka-go/protocol/incrementalalterconfigs"
)

const topicResource = int8(kafka.ResourceTypeTopic)

// Topic describes a topic to create.
type Topic struct {
	Name                 string
	Partitions, Replicas int
	Settings             map[string]string
}

// Create creates those of the topics that do not exist.
func (c *Client) Create(ctx context.Context, topics []Topic) error {
	request := &createtopics.Request{TimeoutMs: int32(answerTime.Milliseconds())}
	for _, t := range topics {
		topic := createtopics.RequestTopic{Name: t.Name, NumPartitions: int32(t.Partitions), ReplicationFactor: int16(t.Replicas)}
		for name, value := range t.Settings {
			topic.Configs = append(topic.Configs, createtopics.RequestConfig{Name: name, Value: value})
		}
		request.Topics = append(request.Topics, topic)
	}
	// Any broker passes this on in KRaft mode; with ZooKeeper all but one answer NotController.
	return c.onAny(ctx, func(address string) error {
		reply, err := call[*createtopics.Response](ctx, c, address, func() protocol.Message { return request })
		if err != nil {
			return err
		}
		for _, t := range reply.Topics {
			if t.ErrorCode != 0 && kafka.Error(t.ErrorCode) != kafka.TopicAlreadyExists {
				return fmt.Errorf("%w (%s)", failure(t.ErrorCode, "create", t.Name), t.ErrorMessage)
			}
		}
		return nil
	})
}

// Settings returns a topic's settings, those that it inherits included.
func (c *Client) Settings(ctx context.Context, topic string) (map[string]string, error) {
	settings := map[string]string{}
	return settings, c.onLeader(ctx, Partition{Topic: topic}, func(address string) error {
		reply, err := call[*describeconfigs.Response](ctx, c, address, func() protocol.Message {
			return &describeconfigs.Request{Resources: []describeconfigs.RequestResource{{ResourceType: topicResource, ResourceName: topic}}}
		})
		if err != nil {
			return err
		}
		resource, err := only(reply.Resources)
		if err != nil {
			return err
		}
		for _, entry := range resource.ConfigEntries {
			settings[entry.ConfigName] = entry.ConfigValue
		}
		return failure(resource.ErrorCode, "describe the settings of", topic)
	})
}

// Alter changes some of a topic's settings.
func (c *Client) Alter(ctx context.Context, topic string, settings map[string]string) error {
	resource := alter.RequestResource{ResourceType: topicResource, ResourceName: topic}
	for name, value := range settings {
		resource.Configs = append(resource.Configs, alter.RequestConfig{Name: name, Value: value})
	}
	return c.onAny(ctx, func(address string) error {
		reply, err := call[*alter.Response](ctx, c, address, func() protocol.Message {
			return &alter.Request{Resources: []alter.RequestResource{resource}}
		})
		if err != nil {
			return err
		}
		result, err := only(reply.Responses)
		if err != nil {
			return err
		}
		return failure(result.ErrorCode, "change the settings of", topic)
	})
}
