// Shaper takes bursts of HTTP requests and sends them to a partner at a steady rate.
package main

import (
	"os"

	"github.com/egressshaper/egress-shaper/internal/cli"
)

func main() { os.Exit(cli.Main(cli.Shaper())) }
