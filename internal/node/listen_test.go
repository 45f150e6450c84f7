package node

import (
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/egressshaper/egress-shaper/internal/config"
)

func TestPublicURL(t *testing.T) {
	addrs := func(prefixes ...string) (list []net.Addr) {
		for _, prefix := range prefixes {
			ip, network, _ := net.ParseCIDR(prefix)
			list = append(list, &net.IPNet{IP: ip, Mask: network.Mask})
		}
		return list
	}
	host := addrs("127.0.0.1/8", "fe80::1/64", "2001:db8::7/64", "192.0.2.7/24", "192.0.2.8/24")
	for _, test := range []struct {
		bound      string
		interfaces []net.Addr
		want       string
	}{
		{"127.0.0.1:81", host, "http://127.0.0.1:81"},
		{"[::1]:81", host, "http://[::1]:81"},
		{"192.0.2.8:81", host, "http://192.0.2.8:81"},
		{"0.0.0.0:81", host, "http://192.0.2.7:81"},
		{"[::]:81", host, "http://192.0.2.7:81"},
		{"[::]:81", host[:3], "http://[2001:db8::7]:81"},
		{"[::]:81", host[:2], "http://127.0.0.1:81"},
	} {
		if got := publicURL(net.TCPAddrFromAddrPort(netip.MustParseAddrPort(test.bound)), test.interfaces); got != test.want {
			t.Errorf("%s gave %s, want %s", test.bound, got, test.want)
		}
	}
}

func TestNodesThatShareAConfig(t *testing.T) {
	var log strings.Builder
	cfg := config.Config{Listen: "127.0.0.1:0", ListenGiven: true, AdvertiseURL: "http://first.example"}
	bind := func(anyPort bool) (*Node, string, error) {
		n := &Node{options: Options{Config: &cfg, AnyPort: anyPort}, log: slog.New(slog.NewTextHandler(&log, nil))}
		advertised, err := n.listen()
		if err == nil {
			t.Cleanup(func() { n.listener.Close() })
		}
		return n, advertised, err
	}
	first, advertised, err := bind(true)
	if err != nil || advertised != cfg.AdvertiseURL {
		t.Fatalf("the first advertises %s (%v)", advertised, err)
	}
	cfg.Listen = first.listener.Addr().String()
	if _, _, err := bind(false); err == nil || !strings.Contains(err.Error(), "--listen") {
		t.Errorf("a node that needs the port got %v", err)
	}
	second, advertised, err := bind(true)
	if err != nil || advertised != second.URL() || advertised == first.URL() || !strings.Contains(log.String(), "a free one is used") {
		t.Errorf("the second advertises %s (%v), and logged %q", advertised, err, log.String())
	}

	first.listener.Close()
	cfg.ListenGiven = false
	if third, _, err := bind(true); err != nil || third.URL() == first.URL() {
		t.Errorf("a drainer took the default port (%v)", err)
	}
}
