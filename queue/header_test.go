package queue

import "testing"

func TestCredential(t *testing.T) {
	for _, name := range []string{
		"Authorization", "cookie", "Set-Cookie", "X-API-Key", "api_key", "apikey", "X-Goog-Api-Key", "X-Auth-Token", "PRIVATE-TOKEN",
		"X-Shopify-Access-Token", "Ocp-Apim-Subscription-Key", "X-Amz-Security-Token", "DD-APPLICATION-KEY", "X-Client-Secret",
	} {
		job := Job{Headers: []Header{{"Accept", "*/*"}, {name, "x"}}}
		if got := job.Credential(); got != name {
			t.Errorf("with %s, Credential gave %q", name, got)
		}
	}
	for _, name := range []string{
		"Idempotency-Key", "Content-Type", "X-Routing-Key", "X-Author", "X-Idempotency-Token", "X-Ms-Continuation-Token",
		"x-ratelimit-remaining-tokens", "WWW-Authenticate", "traceparent",
	} {
		if IsCredential(name) {
			t.Errorf("%s was taken for a credential", name)
		}
	}
}

func TestFingerprint(t *testing.T) {
	base := Job{Path: "/a", Key: "k", Body: []byte("b"), Headers: []Header{{"A", "1"}, {"B", "2"}}}
	same := base
	same.ID, same.Method, same.Priority, same.Delay = "id", "POST", High, 1
	same.Headers = []Header{{"b", "2"}, {"Traceparent", "x"}, {"a", "1"}}
	if same.Fingerprint() != base.Fingerprint() {
		t.Error("a producer's retry has another fingerprint")
	}
	for what, change := range map[string]func(*Job){
		"method": func(j *Job) { j.Method = "PUT" }, "body": func(j *Job) { j.Body = nil },
		"path and key swapped": func(j *Job) { j.Path, j.Key = j.Key, j.Path },
		"values swapped":       func(j *Job) { j.Headers = []Header{{"A", "2"}, {"B", "1"}} },
	} {
		other := base
		if change(&other); other.Fingerprint() == base.Fingerprint() {
			t.Errorf("%s: the fingerprint is the same", what)
		}
	}
}
