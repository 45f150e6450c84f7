package broker

import (
	"context"
	"fmt"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

// idVersion is the first version of Metadata that has a topic's id. kafka-go stops short of it.
const idVersion = 10

// Edition returns a topic's name with its id, which differs once it has been deleted and made anew.
// An offset means nothing in another edition.
func (c *Client) Edition(ctx context.Context, topic string) (edition string, err error) {
	err = c.onAny(ctx, func(address string) error {
		raw, err := c.exchange(ctx, address, 0, func() protocol.Message { return &idRequest{Topics: []idTopic{{Name: topic}}} })
		if err != nil {
			return err
		}
		code, id, err := decodeID(raw)
		if err != nil {
			return err
		}
		edition = fmt.Sprintf("%s/%x", topic, id)
		return failure(code, "describe", topic)
	})
	return edition, err
}

// decodeID reads a reply as far as the id of its one topic.
func decodeID(raw []byte) (code int16, id []byte, err error) {
	s := scanner{rest: raw}
	s.take(4 + 4) // size and correlation
	s.skipTags()
	s.take(4) // throttle time
	for brokers := s.uvarint() - 1; brokers > 0 && !s.bad; brokers-- {
		s.take(4)    // id
		s.skipText() // host
		s.take(4)    // port
		s.skipText() // rack
		s.skipTags()
	}
	s.skipText() // cluster
	s.take(4)    // controller
	topics := s.uvarint() - 1
	code = s.int16()
	s.skipText() // name
	if id = s.take(16); s.bad || topics != 1 {
		return 0, nil, errMalformed
	}
	return code, id, nil
}

func init() { protocol.RegisterOverride(new(idRequest), new(metadata.Response), idVersion) }

type idRequest struct {
	_                 struct{}  `kafka:"min=v10,max=v10,tag"`
	Topics            []idTopic `kafka:"min=v10,max=v10"`
	Create            bool      `kafka:"min=v10,max=v10"`
	ClusterOperations bool      `kafka:"min=v10,max=v10"`
	TopicOperations   bool      `kafka:"min=v10,max=v10"`
}

type idTopic struct {
	IDHigh int64  `kafka:"min=v10,max=v10"`
	IDLow  int64  `kafka:"min=v10,max=v10"`
	Name   string `kafka:"min=v10,max=v10"`
}

func (*idRequest) ApiKey() protocol.ApiKey           { return protocol.Metadata } //nolint:revive // kafka-go's name
func (*idRequest) TypeKey() protocol.OverrideTypeKey { return idVersion }
