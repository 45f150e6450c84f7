// Package sdk_test puts real vendor SDKs through /proxy, with only their base URL changed.
// It is a module of its own, which keeps the SDKs out of the product's go.mod.
package sdk_test

import (
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-github/v93/github"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/egressshaper/egress-shaper/internal/api/apitest"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// behindShaper starts a stand-in for a vendor, and returns the base URL that reaches it through a shaper.
func behindShaper(t *testing.T, prefix string, rate limit.Rate, reply http.HandlerFunc) (string, *apitest.Partner) {
	vendor := apitest.StartPartner(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		reply(w, r)
	})
	config := apitest.Route("vendor", vendor.URL+prefix)
	config.Rate = rate
	return apitest.Start(t, apitest.Options{Routes: []route.Config{config}}).URL + "/proxy/vendor/", vendor
}

var (
	brisk    = limit.Rate{Count: 50, Period: time.Second}
	question = openai.ChatCompletionNewParams{Model: "m", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("hi")}}
)

func newOpenAI(base string) openai.Client {
	return openai.NewClient(option.WithBaseURL(base), option.WithAPIKey("sk-test"))
}

func TestOpenAIStreamsAndNeverSeesTheThrottle(t *testing.T) {
	var calls atomic.Int64
	heard := make(chan bool, 3)
	base, vendor := behindShaper(t, "/v1", brisk, func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 1 {
			w.Header().Set("Retry-After-Ms", "50")
			http.Error(w, `{"error":{"code":"rate_limit_exceeded"}}`, http.StatusTooManyRequests)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for _, word := range []string{"a ", "flat ", "line"} {
			fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":{\"content\":%q}}]}\n\n", word)
			_ = http.NewResponseController(w).Flush()
			select { // the next word waits until the SDK has this one
			case <-heard:
			case <-time.After(time.Minute):
				t.Error("the stream was held back")
			}
		}
		fmt.Fprint(w, "data: [DONE]\n\n")
	})
	sdk := newOpenAI(base)
	stream := sdk.Chat.Completions.NewStreaming(t.Context(), question)
	defer stream.Close()
	text := ""
	for stream.Next() {
		text += stream.Current().Choices[0].Delta.Content
		heard <- true
	}
	if stream.Err() != nil || text != "a flat line" {
		t.Fatalf("got %q, %v", text, stream.Err())
	}
	got := vendor.Arrivals(t, 2)
	if again := got[1]; again.URI != "/v1/chat/completions" || again.Body != got[0].Body ||
		again.Header.Get("Authorization") != "Bearer sk-test" || again.Header.Get("X-Stainless-Retry-Count") != "0" {
		t.Errorf("the vendor got %+v", got)
	}
}

func TestOpenAITellsTheVendorsErrorsFromTheShapers(t *testing.T) {
	base, _ := behindShaper(t, "/v1", limit.Rate{Count: 1, Period: time.Hour}, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusNotFound)
		fmt.Fprint(w, `{"error":{"code":"model_not_found"}}`)
	})
	sdk := newOpenAI(base)
	for _, want := range []string{"404 model_not_found ", "429  wait_too_long"} {
		_, err := sdk.Chat.Completions.New(t.Context(), question, option.WithMaxRetries(0))
		refused, ok := errors.AsType[*openai.Error](err)
		if !ok {
			t.Fatalf("got %v, want %s", err, want)
		}
		if got := fmt.Sprint(refused.StatusCode, " ", refused.Code, " ", refused.Response.Header.Get("Shaper-Error")); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestGitHubPagesAndEscapedNames(t *testing.T) {
	base, vendor := behindShaper(t, "", brisk, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-RateLimit-Remaining", "4990")
		switch {
		case r.URL.Path != "/repos/o/r/issues":
			fmt.Fprint(w, `{"name":"fix/a b"}`)
		case r.URL.Query().Get("page") == "":
			w.Header().Set("Link", `<http://`+r.Host+`/repos/o/r/issues?page=2>; rel="next"`)
			fmt.Fprint(w, `[{"number":1}]`)
		default:
			fmt.Fprint(w, `[{"number":2}]`)
		}
	})
	sdk, err := github.NewClient(github.WithURLs(&base, nil), github.WithAuthToken("ghp-test"))
	if err != nil {
		t.Fatal(err)
	}
	var numbers []int
	for issue, err := range sdk.Issues.ListByRepoIter(t.Context(), "o", "r", nil) {
		if err != nil {
			t.Fatal(err)
		}
		numbers = append(numbers, issue.GetNumber())
	}
	branch, response, err := sdk.Repositories.GetBranch(t.Context(), "o", "r", "fix/a b", 0)
	if err != nil || fmt.Sprint(numbers) != "[1 2]" || branch.GetName() != "fix/a b" || response.Rate.Remaining != 4990 {
		t.Fatalf("issues %v, branch %v, %v", numbers, branch, err)
	}
	if got := vendor.Arrivals(t, 3)[2]; got.URI != "/repos/o/r/branches/fix%2Fa%20b" || got.Header.Get("Authorization") != "Bearer ghp-test" {
		t.Errorf("the vendor got %+v", got)
	}
}
