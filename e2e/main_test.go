//go:build brokers && unix

package e2e

import (
	"flag"
	"log"
	"os"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/egressshaper/egress-shaper/internal/nodetest"
)

var (
	binaries nodetest.Binaries
	// scratch holds the binaries and the shared brokers' data.
	scratch string
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more can run at once than there are cores. -parallel overrides this.
	if err := flag.Set("test.parallel", "4"); err != nil {
		log.Fatal(err)
	}
	if err := buildAndRun(m); err != nil {
		log.Fatal(err)
	}
}

func buildAndRun(m *testing.M) (err error) {
	if scratch, err = os.MkdirTemp("", "shaper-e2e"); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	defer stopSharedBrokers()

	// Under -race the binaries are built with it too, and a race in one fails its test.
	var flags []string
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags = append(flags, "-race")
	}
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0"); err != nil {
		return err
	}
	if binaries, err = nodetest.Build(scratch, flags...); err != nil {
		return err
	}
	m.Run()
	return nil
}
