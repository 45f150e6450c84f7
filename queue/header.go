package queue

import (
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

var reservedHeaders = []string{
	"Host", "Content-Length", "Transfer-Encoding", "Connection", "Upgrade", "Keep-Alive", "TE", "Trailer",
	"Expect", "HTTP2-Settings", "Proxy-Connection", "Proxy-Authorization",
}

// credentialEndings are how the names of credential headers end, without hyphens and underscores.
var credentialEndings = []string{
	"authorization", "authentication", "auth", "cookie", "token", "secret", "password", "passphrase", "jwt",
	"apikey", "accesskey", "authkey", "appkey", "applicationkey", "secretkey", "privatekey", "masterkey",
	"subscriptionkey", "functionskey", "licensekey", "credential", "credentials",
}

// harmlessEndings end in "token" and grant nothing: they name a request or a place in a listing.
var harmlessEndings = []string{
	"idempotencytoken", "clienttoken", "requesttoken", "continuationtoken", "pagetoken", "nexttoken", "synctoken",
}

// IsReserved reports whether a header is about the connection, the framing or the shaper itself,
// so that a job may not set it.
func IsReserved(headerName string) bool {
	const own = "Shaper-"
	if len(headerName) >= len(own) && strings.EqualFold(headerName[:len(own)], own) {
		return true
	}
	return slices.ContainsFunc(reservedHeaders, func(name string) bool {
		return len(name) == len(headerName) && strings.EqualFold(name, headerName)
	})
}

// IsCredential reports whether a header is Authorization, a cookie, an API key or their like.
func IsCredential(headerName string) bool {
	bare := make([]byte, 0, 64)
	for i := range len(headerName) {
		if c := headerName[i]; c != '-' && c != '_' {
			bare = append(bare, c|0x20) // lower case for letters; digits already have the bit
		}
	}
	ends := func(ending string) bool {
		return len(bare) >= len(ending) && string(bare[len(bare)-len(ending):]) == ending
	}
	return slices.ContainsFunc(credentialEndings, ends) && !slices.ContainsFunc(harmlessEndings, ends)
}

// Credential returns the name of the job's first header that IsCredential, or "".
func (j *Job) Credential() (header string) {
	for _, h := range j.Headers {
		if IsCredential(h.Name) {
			return h.Name
		}
	}
	return ""
}

func checkHeaders(headers []Header) error {
	if len(headers) > MaxHeaders {
		return fieldError("headers", "there are %d, and the limit is %d", len(headers), MaxHeaders)
	}
	size := 0
	for i, h := range headers {
		size += len(h.Name) + len(h.Value)
		switch {
		case size > MaxHeaderBytes:
			return fieldError("headers", "are over the limit of %d bytes", MaxHeaderBytes)
		case !httpguts.ValidHeaderFieldName(h.Name):
			// The name is not shown: a whole "Name: secret" line is the usual mistake.
			return fieldError("headers", "the name of header %d is empty, or holds a space, a colon, a line break or the like", i+1)
		case !httpguts.ValidHeaderFieldValue(h.Value):
			return fieldError("headers", "the value of %.60q holds a line break or another control character", h.Name)
		case IsReserved(h.Name):
			return fieldError("headers", "%.60q belongs to the shaper and its connection, and a job cannot set it", h.Name)
		}
	}
	return nil
}
