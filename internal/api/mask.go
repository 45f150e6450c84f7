package api

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/client"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// shownLetter is a letter as a viewer may see it. The stored one stays whole, for a replay.
func shownLetter(l *queue.Letter) client.DeadLetter {
	job := l.Job
	job.Path = maskQuery(job.Path)
	job.Headers = slices.Clone(job.Headers)
	for i, h := range job.Headers {
		if queue.IsCredential(h.Name) {
			job.Headers[i].Value = route.Mask
		}
	}
	if l.Unreadable {
		job.Body = maskRecord(job.Body)
	}
	return client.DeadLetter{
		ID: job.ID, Reason: l.Reason, Class: l.Class, At: l.At, Attempts: l.Attempts, Error: l.Error,
		Unreadable: l.Unreadable, Job: job.AppendJSON(nil), Reply: shownReply(l.Reply),
	}
}

// maskQuery masks parameters such as api_key and access_token, and Google's plain key.
func maskQuery(path string) string {
	before, query, found := strings.Cut(path, "?")
	if !found {
		return path
	}
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		name, _, valued := strings.Cut(pair, "=")
		plain, _ := url.QueryUnescape(name)
		if valued && (queue.IsCredential(plain) || plain == "key" || plain == "sig" || strings.HasSuffix(strings.ToLower(plain), "signature")) {
			pairs[i] = name + "=" + route.Mask
		}
	}
	return before + "?" + strings.Join(pairs, "&")
}

var (
	// recordName finds what may be a header's name, in an object or a pair; recordValue is what follows it.
	recordName  = regexp.MustCompile(`["']([\w-]+)["']\s*[:,]\s*`)
	recordValue = regexp.MustCompile(`^(?:\[[^\]]*\]?|"(?:[^"\\]|\\.)*"?|'[^']*'?|[^,}\]]*)`)
	recordQuery = regexp.MustCompile(`\?[^"'\s]+`)
)

// maskRecord masks credentials in what was meant for a job but could not be read as one.
func maskRecord(record []byte) []byte {
	var shown []byte
	for {
		at := recordName.FindSubmatchIndex(record)
		if at == nil {
			return recordQuery.ReplaceAllFunc(append(shown, record...), func(query []byte) []byte { return []byte(maskQuery(string(query))) })
		}
		name := string(record[at[2]:at[3]])
		shown, record = append(shown, record[:at[1]]...), record[at[1]:]
		if queue.IsCredential(name) {
			shown, record = append(shown, `"`+route.Mask+`"`...), record[len(recordValue.Find(record)):]
		}
	}
}

func shownReply(r *queue.Reply) *client.Reply {
	if r == nil {
		return nil
	}
	shown := &client.Reply{Status: r.Status, Headers: http.Header{}, Truncated: r.Truncated}
	for _, h := range r.Headers {
		shown.Headers.Add(h.Name, h.Value)
	}
	if utf8.Valid(r.Body) {
		shown.Text = string(r.Body)
	} else {
		shown.Binary = r.Body
	}
	return shown
}
