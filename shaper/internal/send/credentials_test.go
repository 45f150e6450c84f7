package send

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// grant serves tokens that last 100 s, and returns how many it has given.
func (r *rig) grant() *atomic.Int64 {
	var given atomic.Int64
	r.cfg.OAuth2 = &route.OAuth2{TokenURL: "http://auth.test/token?k=hunter2", ClientID: "id", ClientSecret: "hunter2"}
	r.serve("auth.test:80", func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(100 * time.Millisecond)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"token%d","expires_in":100}`, given.Add(1))
	})
	return &given
}

func TestTokensAreRenewedAheadAndAfterA401(t *testing.T) {
	virtual(t, func(r *rig) {
		given := r.grant()
		r.serve(":80", func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path == "/refuse" {
				w.WriteHeader(http.StatusUnauthorized)
			}
			_, _ = io.WriteString(w, req.Header.Get("Authorization"))
		})
		r.do(queue.Job{})
		old, began := r.stage(Message{Job: &queue.Job{}}), time.Now()
		for range 120 {
			time.Sleep(time.Second)
			r.do(queue.Job{})
		}
		r.check(time.Since(began) == 120*time.Second && given.Load() == 3, "%d tokens in %v", given.Load(), time.Since(began))
		results := make(chan Result, 1)
		_ = r.send(old, func(got Result) { results <- got })
		got := <-results
		r.check(string(got.Body) == "Bearer token3", "an old request went with %s", got.Body)
		r.check(string(r.client.Redact(&got).Body) == "Bearer ***", "the token is not masked")
		r.do(queue.Job{Path: "/refuse"})
		r.check(string(r.do(queue.Job{}).Body) == "Bearer token4", "no new token after a 401")
		for range 600 {
			r.do(queue.Job{Path: "/refuse"})
			time.Sleep(100 * time.Millisecond)
		}
		r.check(given.Load() <= 21, "%d tokens after a minute of 401s", given.Load())
	})
}

func TestTokenFailuresAreBoundedAndHoldNoSecret(t *testing.T) {
	virtual(t, func(r *rig) {
		r.grant()
		var asked atomic.Int64
		r.serve(":80", accept)
		r.serve("auth.test:80", func(w http.ResponseWriter, _ *http.Request) {
			asked.Add(1)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, `{"error":"invalid_client","error_description":"hunter2 is wrong"}`)
		})
		for range 600 {
			err := r.unsent()
			r.check(err.Error() == "getting an OAuth2 token: the token server answered 400, invalid_client", "got %v", err)
			time.Sleep(100 * time.Millisecond)
		}
		r.check(asked.Load() <= 12, "%d token requests in a minute", asked.Load())
	})
}

func TestASignatureIsFreshHoweverLongItWasStaged(t *testing.T) {
	virtual(t, func(r *rig) {
		r.cfg.Signing = &route.Signing{Secret: "whsec_c2VjcmV0c2VjcmV0"}
		verifier, _ := webhooks.NewWebhook(string(r.cfg.Signing.Secret))
		verdict := make(chan error, 1)
		r.serve(":80", func(_ http.ResponseWriter, req *http.Request) {
			body, _ := io.ReadAll(req.Body)
			verdict <- verifier.Verify(body, req.Header)
		})
		request := r.stage(Message{Job: &queue.Job{ID: "id", Body: []byte("{}")}})
		time.Sleep(time.Hour)
		_ = r.send(request, func(Result) {})
		err := <-verdict
		r.check(err == nil, "Verify: %v", err)
		_, err = r.client.Stage(Message{Job: &queue.Job{}, Rest: strings.NewReader("x"), Length: 1})
		r.check(errors.Is(err, ErrUnsigned), "a streamed body gave %v", err)
	})
}

func TestRedactMasksEchoedSecrets(t *testing.T) {
	virtual(t, func(r *rig) {
		r.cfg.Target += "?api_key=query-secret"
		r.cfg.Headers = map[string]route.Secret{"Authorization": "Bearer route/secret", "Accept": "application/json"}
		r.cfg.Keys = map[string]route.Key{"k": {Headers: map[string]route.Secret{"X-Shop": "key-secret"}}}
		r.serve(":80", func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Date"], w.Header()["Content-Type"] = nil, nil
			w.Header().Set("Set-Cookie", "session=1")
			w.Header().Set("Location", "/?t=route%2Fsecret")
			_, _ = io.WriteString(w, `route\/secret key-secret query-secret application/json`)
		})
		result := r.do(queue.Job{Key: "k"})
		reply := r.client.Redact(&result)
		got := fmt.Sprintf("%v %s", reply.Headers, reply.Body)
		r.check(got == "[{Content-Length 54} {Location /?t=***}] *** *** *** application/json", "got %s", got)
	})
}
