package node

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
)

// listen binds the node's address, and returns the URL at which other nodes reach it.
func (n *Node) listen() (advertised string, err error) {
	cfg := n.options.Config
	host, _, _ := net.SplitHostPort(cfg.Listen) // config has checked it
	address, free := cfg.Listen, net.JoinHostPort(host, "0")
	if n.options.AnyPort && !cfg.ListenGiven {
		// The default port is left for the `shaper serve` that producers expect to find there.
		address = free
	}
	advertised = cfg.AdvertiseURL
	n.listener, err = net.Listen("tcp", address)
	if err != nil && n.options.AnyPort {
		if other, otherErr := net.Listen("tcp", free); otherErr == nil {
			n.log.Info("the config's port cannot be had, so a free one is used; --listen chooses one",
				"listen", other.Addr().String(), "cause", err)
			// The config's advertise_url leads to whoever has that port.
			n.listener, advertised, err = other, "", nil
		}
	} else if address != cfg.Listen {
		advertised = ""
	}
	if err != nil {
		return "", fmt.Errorf("%w; choose another address with --listen", err)
	}
	// Without the list, a node on every interface advertises loopback, and advertise_url mends that.
	interfaces, _ := net.InterfaceAddrs()
	return cmp.Or(advertised, publicURL(n.listener.Addr(), interfaces)), nil
}

// publicURL gives a node that listens on every interface the host's first address, IPv4 by choice.
func publicURL(bound net.Addr, interfaces []net.Addr) string {
	at := bound.(*net.TCPAddr).AddrPort()
	var best netip.Addr
	for _, candidate := range interfaces {
		prefix, _ := netip.ParsePrefix(candidate.String())
		if ip := prefix.Addr(); ip.IsGlobalUnicast() && (!best.IsValid() || ip.Is4() && !best.Is4()) {
			best = ip
		}
	}
	if !at.Addr().Unmap().IsUnspecified() || !best.IsValid() {
		return localURL(bound)
	}
	return "http://" + netip.AddrPortFrom(best, at.Port()).String()
}

func localURL(bound net.Addr) string {
	at := *bound.(*net.TCPAddr)
	if at.IP.IsUnspecified() {
		at.IP = net.IPv4(127, 0, 0, 1)
	}
	return (&url.URL{Scheme: "http", Host: at.String()}).String()
}

// hostNames returns the names by which the operator has said that the node is known.
func hostNames(listen, advertised string) []string {
	host, _, _ := net.SplitHostPort(listen)
	names := []string{host}
	if parsed, err := url.Parse(advertised); err == nil {
		names = append(names, parsed.Hostname())
	}
	return names
}
