package queue

import (
	"encoding/hex"
	"fmt"
	"strings"
	"unicode"
)

// maxDecodings is how many layers of escaping a path may have. Each proxy on the way may undo one.
const maxDecodings = 8

// lookalikes maps what some server reads as a dot or a slash: overlong UTF-8, %u escapes, and
// characters that Unicode normalisation folds.
var lookalikes = strings.NewReplacer(
	`\`, "/", "\xc0\xaf", "/", "\xe0\x80\xaf", "/", "\xc1\x9c", "/", "\uff0f", "/", "\uff3c", "/", "\u2215", "/",
	"%u002f", "/", "%u002F", "/", "%u005c", "/", "%u005C", "/", "%u2215", "/",
	"\xc0\xae", ".", "\xe0\x80\xae", ".", "\uff0e", ".", "\u2024", ".", "\ufe52", ".", "\u2025", "..",
	"%u002e", ".", "%u002E", ".",
)

// cleanPath returns a path and query fit for a request line, or says how it would leave the target.
// Escapes that are already there are kept as they are.
func cleanPath(given string) (string, error) {
	if given == "" {
		return "", nil
	}
	if len(given) > MaxPathBytes {
		return "", fieldError("path", "is %d bytes long, and the limit is %d", len(given), MaxPathBytes)
	}
	path, _, _ := strings.Cut(given, "?")
	first, _, more := strings.Cut(path, "/")
	switch {
	case strings.ContainsFunc(given, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return "", fieldError("path", "holds a line break or another control character")
	case more && strings.HasSuffix(first, ":"):
		return "", fieldError("path", "is a full URL; give only the part after the route's target, such as /invoices")
	case strings.HasPrefix(path, "//"):
		return "", fieldError("path", "starts with //, which names another host")
	case strings.Contains(path, `\`):
		return "", fieldError("path", "holds a backslash; write / between segments, or %%5C within one")
	}
	if err := checkSegments(path); err != nil {
		return "", err
	}
	clean := escapePath(given, len(path))
	if first != "" {
		clean = "/" + clean
	}
	if len(clean) > MaxPathBytes {
		return "", fieldError("path", "is %d bytes long once escaped, and the limit is %d", len(clean), MaxPathBytes)
	}
	return clean, nil
}

// checkSegments refuses a path in which any server could find the segment "..".
func checkSegments(path string) error {
	if !strings.Contains(path, "..") && !strings.ContainsFunc(path, func(r rune) bool { return r == '%' || r > '~' }) {
		return nil
	}
	for range maxDecodings + 1 {
		decoded := unescape(lookalikes.Replace(path))
		if decoded != path {
			path = decoded
			continue
		}
		if strings.Contains(path, "\x00") {
			return fieldError("path", "holds an escaped NUL")
		}
		for segment := range strings.SplitSeq(path, "/") {
			if end := strings.IndexAny(segment, ";?#"); end >= 0 {
				segment = segment[:end]
			}
			if strings.Map(dropBlank, segment) == ".." {
				return fieldError("path", `holds a ".." segment, plain or escaped, which would leave the route's target`)
			}
		}
		return nil
	}
	return fieldError("path", "is escaped more than %d times over", maxDecodings)
}

func dropBlank(r rune) rune {
	if r == ' ' || unicode.IsControl(r) {
		return -1
	}
	return r
}

// unescape undoes one layer of escapes. Unlike url.PathUnescape it passes over a stray percent
// sign, as lenient servers do.
func unescape(s string) string {
	out := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		c, ok := escapeAt(s, i)
		if ok {
			i += 2
		}
		out = append(out, c)
	}
	return string(out)
}

// escapeAt returns the byte that s[i:] starts with, and whether it was written as an escape.
func escapeAt(s string, i int) (byte, bool) {
	var c [1]byte
	if s[i] == '%' && i+2 < len(s) {
		if _, err := hex.Decode(c[:], []byte(s[i+1:i+3])); err == nil {
			return c[0], true
		}
	}
	return s[i], false
}

// escapePath escapes what a request line cannot carry and, before the query, stray percent signs.
func escapePath(s string, query int) string {
	var out []byte
	done := 0
	for i := range len(s) {
		c := s[i]
		unfit := c == ' ' || c == '#' || c > '~'
		if c == '%' && i < query {
			_, escape := escapeAt(s, i)
			unfit = !escape
		}
		if unfit {
			out, done = fmt.Appendf(append(out, s[done:i]...), "%%%02X", c), i+1
		}
	}
	if done == 0 {
		return s
	}
	return string(append(out, s[done:]...))
}
