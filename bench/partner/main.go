// Command partner stands in for a third-party API and judges the load that reaches it.
// The package internal/partner describes its scripted replies and its /_partner/ paths.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/egressshaper/egress-shaper/internal/partner"
)

func main() {
	var options partner.Options
	listen := flag.String("listen", "127.0.0.1:9000", "address to serve on")
	flag.IntVar(&options.Cap, "cap", 0, "answer 429 past this many requests in any window (0: never)")
	flag.DurationVar(&options.Window, "window", time.Second, "the window of -cap")
	flag.DurationVar(&options.Latency, "latency", 0, "time taken by every reply")
	flag.BoolVar(&options.Detail, "detail", false, "keep headers and whole bodies in the log")
	flag.Parse()

	p, err := partner.Start(*listen, options)
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()
	fmt.Println("listening on", p.Addr())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	<-ctx.Done()
}
