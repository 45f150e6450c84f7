package simulate

import (
	"bytes"
	"fmt"
	"strings"
)

// parseAccess reads a line in the common or the combined format:
//
//	client identity user [time] "method path protocol" status bytes ...
//
// Fields before the client, such as a virtual host, and all after the request are passed over.
func (r *Reader) parseAccess(line []byte) (e entry, err error) {
	head, request, found := bytes.Cut(line, []byte(`] "`))
	if !found {
		head, found = bytes.CutSuffix(line, []byte("]"))
	}
	open := bytes.LastIndexByte(head, '[')
	if !found || open < 0 {
		return e, fmt.Errorf(`%.60q is neither a JSON object nor a line of an access log, with its [time] "request"`, line)
	}
	if e.stamp, err = r.clock.parse(head[open+1:]); err != nil {
		return e, err
	}
	request, _, _ = bytes.Cut(request, []byte(`"`))
	if method, rest, ok := bytes.Cut(request, []byte(" ")); ok {
		e.method = method
		e.path, _, _ = bytes.Cut(rest, []byte(" "))
		// A forward proxy logs the whole URL.
		if scheme, url, ok := bytes.Cut(e.path, []byte("://")); ok && !bytes.Contains(scheme, []byte("/")) {
			_, e.path, _ = bytes.Cut(url, []byte("/"))
		}
	}
	if r.KeyField == "" {
		return e, nil
	}
	switch who := bytes.Fields(head[:open]); {
	case len(who) < 3:
		return e, fmt.Errorf("%.60q lacks the client, identity and user before its time", line)
	case strings.EqualFold(r.KeyField, "client"):
		e.key = who[len(who)-3]
	case strings.EqualFold(r.KeyField, "user"):
		e.key = who[len(who)-1]
	default:
		return e, fmt.Errorf("the key of an access log is its client or its user, not %q", r.KeyField)
	}
	if string(e.key) == "-" {
		e.key = nil
	}
	return e, nil
}
