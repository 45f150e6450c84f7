package api

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/egressshaper/egress-shaper/shaper/client"
)

// refuseWebPages guards a shaper that has no tokens from the pages open in its operator's browser,
// which can reach loopback. http.CrossOriginProtection is not enough: it lets every GET through,
// and takes a name that was rebound to this address for the same origin.
func (s *Server) refuseWebPages(r *http.Request, anyHost, relayed bool) error {
	origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
	// Over plain HTTP to an address that is not loopback, a browser's GET has neither header.
	browser := origin != "" || site != "" ||
		strings.HasPrefix(r.UserAgent(), "Mozilla/") && r.Header.Get("Accept-Language") != ""
	switch {
	case (browser || !anyHost) && !s.ownHost(r.Host):
		if browser {
			return problem(client.ErrForbidden, "with no tokens a browser must use localhost, an IP address or the host of advertise_url, not %.100q", r.Host)
		}
		return problem(client.ErrForbidden, "with no tokens the host must be localhost or an IP address, not %.100q; configure tokens, or set `auth: none`", r.Host)
	case browser && relayed:
		// Even from the address bar: a partner's HTML would run with the dashboard's origin.
		return problem(client.ErrForbidden, "with no tokens /proxy and /async refuse requests that look like a browser's; configure a token and send it in Shaper-Token")
	case site != "" && site != "same-origin" && site != "none", origin != "" && !sameHost(origin, r.Host):
		return problem(client.ErrForbidden, "with no tokens a page from another origin may not call this shaper")
	}
	return nil
}

// ownHost reports whether a Host header is one that a stranger's DNS cannot point here.
func (s *Server) ownHost(hostPort string) bool {
	host := strings.ToLower((&url.URL{Host: hostPort}).Hostname())
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	host = strings.TrimSuffix(host, ".")
	return host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") ||
		slices.ContainsFunc(s.hosts, func(own string) bool { return strings.EqualFold(own, host) })
}

func sameHost(origin, host string) bool {
	parsed, err := url.Parse(origin)
	return err == nil && parsed.Host != "" && strings.EqualFold(parsed.Host, host)
}
