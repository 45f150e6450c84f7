package shaper_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/embedded"
	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func Example() {
	partner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) }))
	defer partner.Close()
	dir := must(os.MkdirTemp("", "shaper"))
	defer os.RemoveAll(dir)
	ctx, stop := context.WithCancel(context.Background())

	store := must(embedded.Open(dir, slog.Default()))
	defer store.Close()
	config := route.Default()
	config.Name, config.Target, config.Rate = "crm", partner.URL, must(limit.ParseRate("100/s"))
	engine := must(shaper.New(ctx, shaper.Options{Backend: store, Routes: []route.Config{config}}))
	go func() {
		defer stop()
		crm, _ := engine.Route("crm")
		receipts, _, err := crm.Submit(ctx, "billing", []queue.Job{{ID: "inv-1042", Path: "/invoices", Body: []byte(`{"total":12.5}`)}})
		job := must(crm.Await(ctx, "inv-1042", time.Minute))
		fmt.Println(receipts[0].State, err, job.State, job.Status)
	}()
	fmt.Println(engine.Run(ctx))
	// Output:
	// queued <nil> delivered 201
	// <nil>
}
