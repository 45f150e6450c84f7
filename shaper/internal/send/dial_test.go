package send

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// secure starts a real partner that demands a client certificate, and gives the rig the files.
func secure(t *testing.T, offersHTTP2 bool) (*rig, *httptest.Server) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		n, _ := io.Copy(io.Discard, req.Body)
		fmt.Fprint(w, req.Proto, " ", n)
	}))
	server.EnableHTTP2, server.TLS = offersHTTP2, &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	r := newRig(t)
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		r.check(os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600) == nil, "writing %s", path)
		return path
	}
	key, _ := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	certificate := write("CERTIFICATE", server.Certificate().Raw)
	r.real, r.cfg.Target = true, server.URL
	r.cfg.TLS = route.TLS{CAFile: certificate, CertFile: certificate, KeyFile: write("PRIVATE KEY", key)}
	return r, server
}

func TestMutualTLSWithAPrivateCA(t *testing.T) {
	for _, c := range []struct {
		asked, offered bool
		want           string
	}{{false, true, "HTTP/1.1"}, {true, true, "HTTP/2.0"}, {true, false, "HTTP/1.1"}} {
		r, _ := secure(t, c.offered)
		r.cfg.HTTP2 = c.asked
		got := r.do(queue.Job{Body: make([]byte, 8_000_000)})
		r.check(string(got.Body) == c.want+" 8000000", "%+v: got %s, %v", c, got.Body, got.Err)
	}
	r, _ := secure(t, false)
	r.cfg.TLS.CAFile = ""
	err := r.unsent()
	r.check(strings.Contains(err.Error(), "certificate"), "an unknown authority gave %v", err)
	r.cfg.TLS.CAFile = r.cfg.TLS.KeyFile
	_, err = New(&r.cfg, nil, func() {})
	r.check(err != nil && strings.Contains(err.Error(), "tls.ca_file"), "a key as the authority gave %v", err)
}

func TestProxyFromTheEnvironment(t *testing.T) {
	r, partner := secure(t, true)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch {
		case req.Header.Get("Proxy-Authorization") != "Basic bWU6aHVudGVyMg==":
			w.WriteHeader(http.StatusProxyAuthRequired)
		case req.Method != http.MethodConnect:
			fmt.Fprint(w, req.RequestURI)
		default:
			far, err := net.Dial("tcp", partner.Listener.Addr().String())
			if err != nil {
				return
			}
			near, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(near, far); near.Close() }()
			_, _ = io.Copy(far, near)
			far.Close()
		}
	}))
	t.Cleanup(proxy.Close)
	via := func(password, target string) {
		for _, name := range []string{"HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"} {
			t.Setenv(name, "http://me:"+password+"@"+proxy.Listener.Addr().String())
		}
		r.client, r.cfg.Target = nil, target
	}
	t.Setenv("NO_PROXY", "direct.test")
	t.Setenv("no_proxy", "direct.test")
	r.cfg.TLS.ServerName = "example.com" // the name in the test server's certificate
	via("hunter2", "https://partner.test")
	got := r.do(queue.Job{})
	r.check(string(got.Body) == "HTTP/1.1 0", "through a tunnel: %s, %v", got.Body, got.Err)
	r.check(r.client.pool.dialer.locate("https", "direct.test").proxy == nil, "NO_PROXY is ignored")
	via("hunter2", "http://partner.test/a")
	got = r.do(queue.Job{})
	r.check(string(got.Body) == "http://partner.test/a", "relayed: %s, %v", got.Body, got.Err)
	via("hunter3", "https://partner.test")
	err := r.unsent().Error()
	r.check(strings.Contains(err, "407") && !strings.Contains(err, "hunter"), "a wrong password gave %s", err)
}
