package nodetest

import (
	"fmt"
	"os/exec"
	"path/filepath"
)

const module = "github.com/egressshaper/egress-shaper"

// Binaries are the paths of the built commands.
type Binaries struct{ Shaper, Drainer string }

// Build compiles the commands into dir, with any further flags of go build.
func Build(dir string, flags ...string) (Binaries, error) {
	// The caller may be in another module, whose go.sum does not cover the product.
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return Binaries{}, fmt.Errorf("finding the source of %s: %w", module, err)
	}
	args := append([]string{"build", "-C", string(root[:len(root)-1]), "-o", dir + "/"}, flags...)
	if out, err := exec.Command("go", append(args, "./cmd/...")...).CombinedOutput(); err != nil {
		return Binaries{}, fmt.Errorf("building the commands: %w\n%s", err, out)
	}
	return Binaries{Shaper: filepath.Join(dir, "shaper"), Drainer: filepath.Join(dir, "drainer")}, nil
}
