//go:build brokers && linux

package deploy

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

type stage struct {
	user       string
	entrypoint []string
	last       bool
}

// imageStages is the Dockerfile as BuildKit's parser reads it.
func imageStages(t *testing.T) map[string]stage {
	t.Helper()
	tree, err := parser.Parse(strings.NewReader(source(t, "Dockerfile")))
	must(t, err)
	parsed, _, err := instructions.Parse(tree.AST, nil)
	must(t, err)
	stages := map[string]stage{}
	for i, p := range parsed {
		s := stage{last: i == len(parsed)-1}
		for _, command := range p.Commands {
			switch c := command.(type) {
			case *instructions.UserCommand:
				s.user = c.User
			case *instructions.EntrypointCommand:
				if c.PrependShell {
					t.Errorf("%s starts through a shell, which would take its SIGTERM", p.Name)
				}
				s.entrypoint = c.CmdLine
			}
		}
		stages[p.Name] = s
	}
	return stages
}

func TestTheImageIsShaperAndIsNotRoot(t *testing.T) {
	s := imageStages(t)["shaper"]
	user, _, _ := strings.Cut(s.user, ":")
	if id, _ := strconv.Atoi(user); !s.last || id == 0 {
		t.Errorf("a plain build must give the stage shaper, with a numbered user that is not root: %+v", s)
	}
	version := strings.TrimSpace(output(t, nil, "go", "list", "-m", "-f", "{{.GoVersion}}"))
	if base := "golang:" + version[:strings.LastIndex(version, ".")] + " "; !strings.Contains(source(t, "Dockerfile"), base) {
		t.Errorf("go.mod needs the image %s", base)
	}
}

func TestTheBuildContextHasEveryPackageThatIsBuilt(t *testing.T) {
	const dirs = `{{if and .Module (or .Module.Main .Module.Replace)}}{{.Dir}}{{end}}`
	built := output(t, nil, "go", "list", "-deps", "-f", dirs, "./cmd/...") + output(t, nil, "go", "list", "-C", "bench", "-deps", "-f", dirs, "./partner")
	top, err := filepath.Abs(root)
	must(t, err)
	kept := strings.Fields(source(t, ".dockerignore"))
	for dir := range strings.Lines(built) {
		path, err := filepath.Rel(top, strings.TrimSpace(dir))
		must(t, err)
		if first, _, _ := strings.Cut(path, string(os.PathSeparator)); !slices.Contains(kept, "!"+first) {
			t.Errorf(".dockerignore leaves out %s", path)
		}
	}
}
