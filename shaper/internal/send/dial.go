package send

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"github.com/egressshaper/egress-shaper/shaper/route"
)

// maxDialTime bounds a connection's whole set-up, where the route's timeout is longer.
const maxDialTime = 10 * time.Second

var defaultPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// dialer opens connections, through any proxy and TLS.
type dialer struct {
	dial    Dial
	proxy   func(*url.URL) (*url.URL, error)
	tls     *tls.Config
	http2   bool
	timeout time.Duration
}

func newDialer(cfg *route.Config, dial Dial) (*dialer, error) {
	proxies := &httpproxy.Config{}
	if dial == nil {
		dial, proxies = new(net.Dialer).DialContext, httpproxy.FromEnvironment()
	}
	trust, err := loadTLS(cfg.TLS)
	return &dialer{dial: dial, proxy: proxies.ProxyFunc(), tls: trust, http2: cfg.HTTP2, timeout: min(cfg.Timeout, maxDialTime)}, err
}

func loadTLS(files route.TLS) (*tls.Config, error) {
	config := &tls.Config{
		ServerName:         files.ServerName,
		ClientSessionCache: tls.NewLRUClientSessionCache(1024),
		// A request then leaves in one record and one write.
		DynamicRecordSizingDisabled: true,
	}
	if files.CAFile != "" {
		pem, err := os.ReadFile(files.CAFile)
		if err != nil {
			return nil, fmt.Errorf("tls.ca_file: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls.ca_file: %s holds no PEM certificate", files.CAFile)
		}
	}
	if files.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("tls.cert_file and tls.key_file: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// place is where an origin is and how it is reached.
type place struct {
	// host is as in a Host header, and addr always has a port.
	host, addr string
	secure     bool
	proxy      *url.URL
	// relayed means that requests go to the proxy itself, with their full URL.
	relayed bool
}

func (d *dialer) locate(scheme, host string) place {
	u := &url.URL{Scheme: scheme, Host: host}
	via, _ := d.proxy(u) // it fails only in a CGI program, which has no proxy to trust
	p := place{host: host, addr: address(u), secure: scheme == "https", proxy: via}
	p.relayed = via != nil && !isSOCKS(via) && !p.secure && !d.http2
	return p
}

func address(u *url.URL) string {
	if u.Port() != "" {
		return u.Host
	}
	return net.JoinHostPort(u.Hostname(), defaultPorts[u.Scheme])
}

func isSOCKS(via *url.URL) bool { return via.Scheme == "socks5" || via.Scheme == "socks5h" }

// open makes l a connection that is ready for a request.
func (d *dialer) open(l *link) error {
	ctx, cancel := context.WithTimeout(l.pool.crew.ctx, d.timeout)
	defer cancel()
	err := d.connect(ctx, l)
	if err == nil {
		stop := context.AfterFunc(ctx, l.socket.shut)
		if err = d.shakeHands(ctx, l); !stop() {
			err = ctx.Err()
		}
		if err != nil {
			l.socket.shut()
		}
	}
	if err == nil {
		return nil
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("no answer in %v", d.timeout)
	}
	if via := l.origin.proxy; via != nil {
		return fmt.Errorf("connecting to %s through the proxy %s: %w", l.origin.addr, address(via), err)
	}
	return fmt.Errorf("connecting to %s: %w", l.origin.addr, err)
}

// forward is the dialer under a SOCKS proxy.
type forward struct {
	ctx  context.Context
	dial Dial
	conn net.Conn
}

func (f *forward) Dial(network, addr string) (_ net.Conn, err error) {
	f.conn, err = f.dial(f.ctx, network, addr)
	return f.conn, err
}

func (d *dialer) connect(ctx context.Context, l *link) (err error) {
	first := &forward{ctx: ctx, dial: d.dial}
	switch via := l.origin.proxy; {
	case via == nil:
		_, err = first.Dial("tcp", l.origin.addr)
	case isSOCKS(via):
		var socks proxy.Dialer
		if socks, err = proxy.FromURL(via, first); err == nil {
			_, err = socks.(proxy.ContextDialer).DialContext(ctx, "tcp", l.origin.addr)
		}
	default:
		_, err = first.Dial("tcp", address(via))
	}
	if err == nil {
		l.socket = newSocket(first.conn, l.pool.crew)
		l.conn = l.socket
	}
	return err
}

func (d *dialer) shakeHands(ctx context.Context, l *link) (err error) {
	o, useHTTP2 := l.origin, d.http2
	if o.proxy != nil && o.proxy.Scheme == "https" {
		secured := tls.Client(l.conn, &tls.Config{ServerName: o.proxy.Hostname()})
		if l.conn, err = secured, secured.Handshake(); err != nil {
			return err
		}
	}
	if o.proxy != nil && !o.relayed && !isSOCKS(o.proxy) {
		if err := tunnel(l.conn, o.addr, o.proxy.User); err != nil {
			return err
		}
	}
	if o.secure {
		config := d.tls.Clone()
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(o.addr)
		}
		if config.NextProtos = []string{"http/1.1"}; d.http2 {
			config.NextProtos = []string{"h2", "http/1.1"}
		}
		secured := tls.Client(l.conn, config)
		if err := secured.Handshake(); err != nil {
			return err
		}
		l.conn, useHTTP2 = secured, secured.ConnectionState().NegotiatedProtocol == "h2"
	}
	if useHTTP2 {
		l.protocol, err = newHTTP2(ctx, l)
	} else {
		l.protocol = newHTTP1(l)
	}
	return err
}

// tunnel asks an HTTP proxy for a connection to addr.
func tunnel(conn net.Conn, addr string, user *url.Userinfo) error {
	request := appendLine([]byte("CONNECT "+addr+" HTTP/1.1\r\n"), "Host", addr)
	if user != nil {
		request = appendLine(request, "Proxy-Authorization", basicAuth(user))
	}
	if _, err := conn.Write(append(request, "\r\n"...)); err != nil {
		return err
	}
	// The partner waits for us to speak first, so the reader takes nothing past the proxy's reply.
	resp, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxReplyHeader)), headRequest)
	if err != nil {
		return errors.New("the proxy did not answer CONNECT in HTTP")
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("the proxy answered CONNECT with %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	return nil
}

// basicAuth is the Proxy-Authorization for the user in a proxy's URL.
func basicAuth(user *url.Userinfo) string {
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}
