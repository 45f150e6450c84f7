package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// echoSpan is how soon a signal is only the first one again: timeout(1) and some wrappers send it
// both to the process and to its group.
const echoSpan = 100 * time.Millisecond

// untilSignalled returns a context that the first interrupt ends. The second ends the process.
func untilSignalled(stderr io.Writer) (ctx context.Context, release func()) {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	var watching sync.WaitGroup
	watching.Go(func() {
		<-signals
		cancel()
		first := time.Now()
		for second := range signals {
			if time.Since(first) > echoSpan {
				fmt.Fprintln(stderr, "a second signal: exiting now")
				os.Exit(128 + int(second.(syscall.Signal)))
			}
		}
	})
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		watching.Wait()
	}
}
