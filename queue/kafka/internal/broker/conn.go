package broker

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/apiversions"
	"github.com/segmentio/kafka-go/protocol/saslauthenticate"
	"github.com/segmentio/kafka-go/protocol/saslhandshake"
	"github.com/segmentio/kafka-go/sasl"
)

// versions has the version spoken of each request, but for an idRequest. Kafka has served them all since 2.8.
// Fetch stops at 10 because a follower answers later ones, and what it lacks then seems not to exist.
var versions = map[protocol.ApiKey]int16{
	protocol.Produce: 8, protocol.Fetch: 10, protocol.ListOffsets: 5, protocol.Metadata: 8,
	protocol.CreateTopics: 4, protocol.DeleteRecords: 1, protocol.DescribeConfigs: 2,
	protocol.IncrementalAlterConfigs: 0, protocol.ApiVersions: 0,
	protocol.SaslHandshake: 1, protocol.SaslAuthenticate: 1,
}

const maxReplyBytes = 128 << 20

// refusal is a failure that trying again will not mend.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// conn is a connection to one broker, for one request at a time.
type conn struct {
	net.Conn
	reader *bufio.Reader
	serial int32
}

// dial connects, checks that a Kafka broker answers, and logs in.
func (c *Client) dial(ctx context.Context, address string) (*conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if c.tls != nil {
		config := c.tls.Clone()
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(address)
		}
		secured := tls.Client(socket, config)
		if err := secured.HandshakeContext(ctx); err != nil {
			socket.Close()
			return nil, explain(fmt.Errorf("TLS handshake: %w", err), "does this listener speak TLS?")
		}
		socket = secured
	}
	k := &conn{Conn: socket, reader: bufio.NewReader(socket)}
	switch err = k.greet(ctx); {
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("it took the connection and says nothing (is it Kafka's port?): %w", err)
	case err != nil && c.tls != nil:
		err = explain(err, "does it want a client certificate, in kafka.tls.cert_file?")
	case err != nil:
		err = explain(err, "is it Kafka's port, and does it need kafka.tls?")
	case c.sasl != nil:
		err = k.logIn(ctx, c.sasl)
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	return k, nil
}

// explain adds the likely cause to an error that says no more than that the broker hung up.
func explain(err error, hint string) error {
	var remote *net.OpError
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) ||
		errors.As(err, &remote) && remote.Op == "remote error" {
		return fmt.Errorf("it closed the connection (%s): %w", hint, err)
	}
	return err
}

func (k *conn) greet(ctx context.Context) error {
	reply, err := ask[*apiversions.Response](ctx, k, new(apiversions.Request))
	if err != nil {
		return err
	}
	for _, api := range reply.ApiKeys {
		key := protocol.ApiKey(api.ApiKey)
		v, used := versions[key]
		if key == protocol.Metadata && v >= api.MinVersion {
			v = idVersion
		}
		if used && (v < api.MinVersion || v > api.MaxVersion) {
			return refuse("it does not serve version %d of %v; Kafka 2.8 to 4 do", v, key)
		}
	}
	return nil
}

func (k *conn) logIn(ctx context.Context, mechanism sasl.Mechanism) error {
	offer, err := ask[*saslhandshake.Response](ctx, k, &saslhandshake.Request{Mechanism: mechanism.Name()})
	switch {
	case err != nil:
		return err
	case len(offer.Mechanisms) == 0:
		return refuse("this listener does not use SASL; remove kafka.sasl or use another port")
	case !slices.Contains(offer.Mechanisms, mechanism.Name()):
		return refuse("it offers SASL %s, not %s", strings.Join(offer.Mechanisms, ", "), mechanism.Name())
	}
	session, message, err := mechanism.Start(ctx)
	for done := false; !done && err == nil; {
		var reply *saslauthenticate.Response
		if reply, err = ask[*saslauthenticate.Response](ctx, k, &saslauthenticate.Request{AuthBytes: message}); err != nil {
			return err
		}
		if reply.ErrorCode != 0 {
			return refuse("SASL %s authentication failed; check kafka.sasl.username and password: %w",
				mechanism.Name(), kafka.Error(reply.ErrorCode))
		}
		done, message, err = session.Next(ctx, reply.AuthBytes)
	}
	if err != nil {
		return refuse("SASL %s authentication failed: %w", mechanism.Name(), err)
	}
	return nil
}

// ask sends a request and decodes its reply.
func ask[R protocol.Message](ctx context.Context, k *conn, request protocol.Message) (reply R, err error) {
	raw, err := k.exchange(ctx, request)
	if err != nil {
		return reply, err
	}
	return decode[R](request, raw)
}

func decode[R protocol.Message](request protocol.Message, raw []byte) (reply R, err error) {
	_, message, err := protocol.ReadResponse(bytes.NewReader(raw), request.ApiKey(), versions[request.ApiKey()])
	reply, _ = message.(R)
	return reply, err
}

// exchange sends a request and returns its whole reply. After an error the connection is of no use.
func (k *conn) exchange(ctx context.Context, request protocol.Message) (raw []byte, err error) {
	stop := context.AfterFunc(ctx, func() { _ = k.SetDeadline(time.Unix(1, 0)) })
	defer func() {
		if !stop() {
			raw, err = nil, fmt.Errorf("no answer to %v: %w", request.ApiKey(), ctx.Err())
		}
	}()
	k.serial++
	version := versions[request.ApiKey()]
	if _, ok := request.(*idRequest); ok {
		version = idVersion
	}
	if err := protocol.WriteRequest(k, version, k.serial, "shaper", request); err != nil {
		return nil, err
	}
	head, err := k.reader.Peek(8)
	if bytes.HasPrefix(head, []byte{0x15, 3}) { // a TLS alert
		return nil, refuse("this listener speaks TLS; set kafka.tls.enabled")
	}
	if err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(head)
	if size < 4 || size > maxReplyBytes || int32(binary.BigEndian.Uint32(head[4:])) != k.serial {
		return nil, refuse("its answer is not Kafka's; is this the broker's port?")
	}
	raw = make([]byte, 4+size)
	_, err = io.ReadFull(k.reader, raw)
	return raw, err
}
