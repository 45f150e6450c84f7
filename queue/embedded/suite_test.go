package embedded

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/queue/queuetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestContract(t *testing.T) {
	dir := t.TempDir()
	queuetest.Run(t, queuetest.Factory{Open: func(t *testing.T) queue.Backend {
		b, err := Open(dir, nil)
		if err != nil {
			t.Fatal(err)
		}
		return b
	}})
}
