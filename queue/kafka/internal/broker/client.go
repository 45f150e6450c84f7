// Package broker makes the few requests of a Kafka cluster that the back end needs.
//
// It is built on kafka-go's protocol package. That library's Reader and Writer hide what matters
// here: the offset and time of a write, aborted transactions, and records lost to retention.
package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/sasl"
)

const (
	// answerTime is how long a broker has to answer, connecting included.
	answerTime = 5 * time.Second
	// maxRequests bounds the requests in progress at one broker, long polls aside, and its idle connections.
	maxRequests = 64
)

// Client is safe for concurrent use. Every request that it makes may be made twice.
type Client struct {
	seeds []string
	tls   *tls.Config
	sasl  sasl.Mechanism

	mu      sync.Mutex
	known   []string // brokers to ask about the cluster, the most promising first
	leaders map[Partition]string
	pools   map[string]*pool
	closed  bool
}

type pool struct {
	idle  []*conn
	slots chan struct{}
}

// New makes no connection yet. TLS and the mechanism may be nil.
func New(seeds []string, config *tls.Config, mechanism sasl.Mechanism) *Client {
	return &Client{
		seeds: seeds, tls: config, sasl: mechanism, known: slices.Clone(seeds),
		leaders: map[Partition]string{}, pools: map[string]*pool{},
	}
}

// Close closes the idle connections now, and the others when their requests end.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for _, p := range c.pools {
		for _, k := range p.idle {
			k.Close()
		}
		p.idle = nil
	}
}

// call makes a request of one broker, and decodes the reply.
func call[R protocol.Message](ctx context.Context, c *Client, address string, build func() protocol.Message) (reply R, err error) {
	var request protocol.Message
	raw, err := c.exchange(ctx, address, 0, func() protocol.Message { request = build(); return request })
	if err != nil {
		return reply, err
	}
	return decode[R](request, raw)
}

// exchange makes a request that the broker may hold for wait. Sending a request can use it up,
// so it is built for each attempt.
func (c *Client) exchange(ctx context.Context, address string, wait time.Duration, build func() protocol.Message) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTime+wait)
	defer cancel()
	p, err := c.pool(address)
	if err != nil {
		return nil, err
	}
	if wait == 0 {
		select {
		case p.slots <- struct{}{}:
			defer func() { <-p.slots }()
		case <-ctx.Done():
			return nil, fmt.Errorf("too many requests are waiting: %w", ctx.Err())
		}
	}
	for {
		k := c.take(p)
		reused := k != nil
		if !reused {
			if k, err = c.dial(ctx, address); err != nil {
				return nil, err
			}
		}
		raw, err := k.exchange(ctx, build())
		if err == nil {
			c.put(p, k)
			return raw, nil
		}
		k.Close()
		switch {
		case reused && ctx.Err() == nil: // brokers close idle connections
		case c.sasl == nil && k.serial == 2:
			return nil, explain(err, "does this listener need kafka.sasl?")
		default:
			return nil, err
		}
	}
}

func (c *Client) pool(address string) (*pool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, refusal{net.ErrClosed}
	}
	if c.pools[address] == nil {
		c.pools[address] = &pool{slots: make(chan struct{}, maxRequests)}
	}
	return c.pools[address], nil
}

func (c *Client) take(p *pool) (k *conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		k, p.idle = p.idle[last], p.idle[:last]
	}
	return k
}

func (c *Client) put(p *pool, k *conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || len(p.idle) >= maxRequests {
		k.Close()
		return
	}
	p.idle = append(p.idle, k)
}

// onAny calls do with one broker after another, until one answers.
func (c *Client) onAny(ctx context.Context, do func(address string) error) error {
	c.mu.Lock()
	known := slices.Clone(c.known)
	c.mu.Unlock()
	var failures []error
	for _, address := range known {
		err := do(address)
		if err == nil {
			return nil
		}
		failures = append(failures, blame(address, err))
		if lasting(err) {
			break
		}
		c.demote(address)
		if ctx.Err() != nil {
			break
		}
	}
	return errors.Join(failures...)
}

// demote makes a broker the last to be asked about the cluster.
func (c *Client) demote(address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.known = append(slices.DeleteFunc(c.known, func(a string) bool { return a == address }), address)
}

func blame(address string, err error) error { return fmt.Errorf("kafka broker %s: %w", address, err) }
