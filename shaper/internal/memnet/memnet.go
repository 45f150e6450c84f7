// Package memnet is a network in memory, for running real clients and servers in virtual time.
// Its connections are buffered like TCP's, and block only in ways that testing/synctest can see.
package memnet

import (
	"context"
	"net"
	"sync"
	"syscall"
)

// Network is a set of listeners. The zero value is ready to use.
type Network struct {
	mu        sync.Mutex
	listeners map[string]*listener
}

// Listen returns a listener for an address such as "partner.test:80", in place of any other there.
// An address with no host, such as ":80", takes the dials to that port that no other does.
func (n *Network) Listen(addr string) net.Listener {
	l := &listener{addr: address(addr), waiting: make(chan net.Conn), closed: make(chan struct{})}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners == nil {
		n.listeners = map[string]*listener{}
	}
	n.listeners[addr] = l
	return l
}

// Dial returns a connection once the listener has accepted it. It is refused where none listens.
func (n *Network) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	_, port, _ := net.SplitHostPort(addr)
	n.mu.Lock()
	l := n.listeners[addr]
	if l == nil {
		l = n.listeners[":"+port]
	}
	n.mu.Unlock()
	var err error = syscall.ECONNREFUSED
	if l != nil {
		client, server := pair(address(addr))
		select {
		case l.waiting <- server:
			return client, nil
		case <-l.closed:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return nil, &net.OpError{Op: "dial", Net: network, Addr: address(addr), Err: err}
}

type address string

func (a address) Network() string { return "tcp" }
func (a address) String() string  { return string(a) }

type listener struct {
	addr    address
	waiting chan net.Conn
	once    sync.Once
	closed  chan struct{}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.waiting:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *listener) Addr() net.Addr { return l.addr }
