package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/egressshaper/egress-shaper/shaper/client"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// Auth says who may call the API. With no tokens anyone may who is not a web page.
type Auth struct {
	// None is `auth: none`: no tokens, on purpose, so programs may use any host name.
	None   bool    `mapstructure:"none"`
	Tokens []Token `mapstructure:"tokens"`
}

// Token is one caller's secret and what it may do.
type Token struct {
	// Name is the producer that a per-producer ingress limit counts.
	Name  string       `mapstructure:"name"`
	Token route.Secret `mapstructure:"token"`
	Role  Role         `mapstructure:"role"`
	// Routes, unless empty, are the only routes that the token reaches.
	Routes []string `mapstructure:"routes"`
}

// Role is a set of calls.
type Role string

// The roles.
const (
	Producer Role = "producer" // submits, follows and cancels jobs
	Viewer   Role = "viewer"   // reads everything and changes nothing
	Admin    Role = "admin"
)

// The roles that an endpoint may admit.
var (
	anyRole   = []Role{Producer, Viewer, Admin}
	producers = []Role{Producer, Admin}
	viewers   = []Role{Viewer, Admin}
	admins    = []Role{Admin}
)

// Validate reports every token that could not work as it is written. It never quotes a secret.
func (a Auth) Validate() error {
	var faults []error
	if a.None && len(a.Tokens) > 0 {
		faults = append(faults, errors.New("auth: none cannot be combined with tokens"))
	}
	for i, t := range a.Tokens {
		fault := func(field, problem string) {
			faults = append(faults, fmt.Errorf("auth.tokens[%d].%s: %s", i, field, problem))
		}
		if t.Name == "" {
			fault("name", "is required")
		}
		if !slices.Contains(anyRole, t.Role) {
			fault("role", fmt.Sprintf("%q is not one of producer, viewer, admin", t.Role))
		}
		switch twin := slices.IndexFunc(a.Tokens[:i], func(other Token) bool { return other.Token == t.Token }); {
		case t.Token == "":
			fault("token", "is required")
		case strings.ContainsFunc(string(t.Token), func(r rune) bool { return r <= ' ' || r > '~' }):
			fault("token", "must be printable ASCII with no spaces or line breaks")
		case twin >= 0:
			fault("token", fmt.Sprintf("is the same as that of auth.tokens[%d]", twin))
		}
	}
	return errors.Join(faults...)
}

// caller is who a request comes from.
type caller struct {
	name   string
	role   Role
	routes []string
	digest [sha256.Size]byte
}

func (c *caller) reaches(route string) bool {
	return len(c.routes) == 0 || slices.Contains(c.routes, route)
}

// anonymous is every caller where there are no tokens.
var anonymous = &caller{role: Admin}

// keyring is an Auth ready for use. It does not change.
type keyring struct {
	anyHost bool
	callers []*caller
}

// SetAuth replaces the tokens. An event stream whose token has lost its right ends.
func (s *Server) SetAuth(auth Auth) {
	ring := &keyring{anyHost: auth.None}
	for _, t := range auth.Tokens {
		ring.callers = append(ring.callers, &caller{t.Name, t.Role, slices.Clone(t.Routes), sha256.Sum256([]byte(t.Token))})
	}
	s.keys.Store(ring)
}

// find compares digests, and all of them, so that its time tells nothing about any token.
func (k *keyring) find(token string) *caller {
	if token == "" || len(k.callers) == 0 {
		return nil
	}
	var found *caller
	digest := sha256.Sum256([]byte(token))
	for _, c := range k.callers {
		if subtle.ConstantTimeCompare(digest[:], c.digest[:]) == 1 {
			found = c
		}
	}
	return found
}

func bearer(authorization string) string {
	if scheme, token, _ := strings.Cut(authorization, " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// authorize finds who a request is from, and checks that they have one of the roles and reach the
// route, if one is named. On a relayed request, to /proxy or /async, Authorization is the partner's.
func (s *Server) authorize(r *http.Request, roles []Role, route string, relayed bool) (*caller, error) {
	ring := s.keys.Load()
	if len(ring.callers) == 0 {
		return anonymous, s.refuseWebPages(r, ring.anyHost, relayed)
	}
	token, where := r.Header.Get(client.HeaderToken), "the Shaper-Token header (here Authorization is for the partner)"
	if !relayed {
		where = "the Shaper-Token header, or as Authorization: Bearer"
		if token == "" {
			token = bearer(r.Header.Get("Authorization"))
		}
	}
	switch who := ring.find(token); {
	case token == "":
		return nil, problem(client.ErrUnauthorized, "send a token in %s", where)
	case who == nil:
		return nil, problem(client.ErrUnauthorized, "the token is not one of this shaper's")
	case !slices.Contains(roles, who.role):
		return nil, problem(client.ErrForbidden, "token %q has the role %s, and this call needs %s", who.name, who.role, oneOf(roles))
	case route != "" && !who.reaches(route):
		return nil, problem(client.ErrForbidden, "token %q does not reach route %.100q", who.name, route)
	default:
		return who, nil
	}
}
