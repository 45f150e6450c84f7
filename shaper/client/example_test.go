package client_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"

	"github.com/egressshaper/egress-shaper/internal/api"
	"github.com/egressshaper/egress-shaper/internal/api/apitest"
	"github.com/egressshaper/egress-shaper/queue/embedded"
	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/client"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

func ExampleProducer_Submit() {
	server, _, stop := serve()
	defer stop()
	ctx := context.Background()

	c := must(client.New(server, client.Options{}))
	crm := c.Producer("crm")
	defer crm.Close(ctx)

	job := must(client.JSONJob("/invoices", map[string]any{"total": 12.5}))
	receipt := must(crm.Submit(ctx, job))
	outcome := must(c.Wait(ctx, "crm", receipt.ID))
	fmt.Println(receipt.State, outcome.State, outcome.Status)
	// Output: queued delivered 200
}

func ExampleProducer_Add() {
	server, _, stop := serve()
	defer stop()
	ctx := context.Background()

	crm := must(client.New(server, client.Options{})).Producer("crm")
	for i := range 500 {
		if err := crm.Add(ctx, client.Job{Method: "DELETE", Path: fmt.Sprint("/contacts/", i)}, nil); err != nil {
			panic(err)
		}
	}
	fmt.Println(crm.Close(ctx))
	// Output: <nil>
}

func ExampleClient_Transport() {
	server, partner, stop := serve()
	defer stop()

	c := must(client.New(server, client.Options{}))
	paced := &http.Client{Transport: must(c.Transport("crm", partner))}
	response, err := paced.Get(partner + "/contacts/7")
	if err != nil {
		panic(err)
	}
	defer response.Body.Close()
	if err := client.Refusal(response); err != nil {
		panic(err)
	}
	fmt.Printf("%s\n", must(io.ReadAll(response.Body)))
	// Output: GET /contacts/7
}

// serve stands in for `shaper serve` with a route named crm, and for that route's partner.
func serve() (server, partner string, stop func()) {
	far := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Method, " ", r.URL) }))
	dir, quiet := must(os.MkdirTemp("", "shaper")), slog.New(slog.DiscardHandler)
	store := must(embedded.Open(dir, quiet))
	ctx, cancel := context.WithCancel(context.Background())
	engine := must(shaper.New(ctx, shaper.Options{Backend: store, Routes: []route.Config{apitest.Route("crm", far.URL)}, Log: quiet}))
	var running sync.WaitGroup
	running.Go(func() { _ = engine.Run(ctx) })
	near := httptest.NewServer(api.New(api.Options{Engine: engine}))
	return near.URL, far.URL, func() {
		near.Close()
		cancel()
		running.Wait()
		far.Close()
		_ = store.Close()
		_ = os.RemoveAll(dir)
	}
}
