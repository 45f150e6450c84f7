package route

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
)

// Mask stands in for a secret wherever one would be printed.
const Mask = "***"

// String returns Mask, or nothing for an empty secret.
func (s Secret) String() string {
	if s == "" {
		return ""
	}
	return Mask
}

// Format masks the secret under every verb; String alone would leave %d and %#v.
func (s Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.String()) }

// MarshalText masks the secret in JSON and YAML.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// LogValue masks the secret in logs.
func (s Secret) LogValue() slog.Value { return slog.StringValue(s.String()) }

// MaskURL hides the user information and the query of a URL. It works on the text, because a URL
// that is printed in an error is often one that does not parse.
func MaskURL(text string) string {
	scheme, rest, found := strings.Cut(text, "://")
	if found {
		scheme += "://"
	} else {
		scheme, rest = "", text
	}
	query := strings.IndexAny(rest, "?#")
	at := strings.LastIndexByte(rest, '@')
	if query >= 0 && query < at {
		// Either a password holds a ? or the query holds an @, so no part is safe to show.
		return scheme + Mask
	}
	if query >= 0 {
		rest = rest[:query+1] + Mask
	}
	if at >= 0 {
		rest = Mask + rest[at:]
	}
	return scheme + rest
}
