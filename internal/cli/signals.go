package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// untilSignalled returns a context that the first interrupt ends. The second ends the process.
func untilSignalled(stderr io.Writer) (ctx context.Context, release func()) {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	var watching sync.WaitGroup
	watching.Go(func() {
		<-signals
		cancel()
		if second, ok := <-signals; ok {
			fmt.Fprintln(stderr, "a second signal: exiting now")
			os.Exit(128 + int(second.(syscall.Signal)))
		}
	})
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		watching.Wait()
	}
}
