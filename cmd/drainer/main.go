// Drainer sends the jobs of a shared store to their partners, and accepts none.
package main

import (
	"os"

	"github.com/egressshaper/egress-shaper/internal/cli"
)

func main() { os.Exit(cli.Main(cli.Drainer())) }
