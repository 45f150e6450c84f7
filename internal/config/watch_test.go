package config

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// follower runs Watch in virtual time, and keeps what it is told.
type follower struct {
	*testing.T
	dir, file string
	now       chan os.Signal

	mu       sync.Mutex
	applied  []*Config
	refusals []string
	broken   error
}

func (f *follower) Apply(_ context.Context, next *Config) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.broken == nil {
		f.applied = append(f.applied, next)
	}
	return f.broken
}

func (f *follower) Refused(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.refusals = append(f.refusals, err.Error())
}

func inBubble(t *testing.T, test func(*follower)) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		test(&follower{T: t, dir: dir, file: filepath.Join(dir, "shaper.yaml"), now: make(chan os.Signal)})
	})
}

func (f *follower) start() {
	cfg, err := Load(Source{File: f.file})
	f.must(err)
	go cfg.Watch(f.Context(), f.now, f)
}

func (f *follower) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *follower) save(text string) { write(f.T, f.file, text) }

// after waits, and checks the first route's rate in each config applied, and the one refusal if any.
func (f *follower) after(wait time.Duration, rates, refusal string) (last *Config) {
	f.Helper()
	time.Sleep(wait + time.Millisecond)
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	var got []string
	for _, last = range f.applied {
		got = append(got, last.Routes[0].Rate.String())
	}
	if strings.Join(got, " ") != rates || len(f.refusals) != min(1, len(refusal)) || !strings.Contains(strings.Join(f.refusals, ""), refusal) {
		f.Fatalf("applied %v and refused %q; want [%s] and %q", got, f.refusals, rates, refusal)
	}
	f.applied, f.refusals = nil, nil
	return last
}

func atRate(rate string) string { return "target: http://a.example\nrate: " + rate + "\n" }

func TestWatchFollowsEveryWayOfSaving(t *testing.T) {
	inBubble(t, func(f *follower) {
		f.save(atRate("1/s"))
		f.start()
		f.after(time.Minute, "", "")

		f.save(atRate("2/s"))
		f.after(2*time.Second, "2/s", "")

		f.must(os.Rename(write(f.T, f.file+"~", atRate("3/s")), f.file))
		f.after(2*time.Second, "3/s", "")

		f.must(os.Remove(f.file))
		f.after(time.Minute, "", "cannot be read")
		f.save(atRate("4/s"))
		f.after(2*time.Second, "4/s", "")

		f.save(atRate("5/s"))
		f.now <- os.Interrupt
		f.after(0, "5/s", "")
		f.after(time.Minute, "", "")
	})
}

func TestWatchFollowsAConfigMapSwap(t *testing.T) {
	inBubble(t, func(f *follower) {
		publish := func(version, rate string) {
			write(f.T, filepath.Join(f.dir, version, "shaper.yaml"), atRate(rate))
			f.must(os.Symlink(version, filepath.Join(f.dir, "..next")))
			f.must(os.Rename(filepath.Join(f.dir, "..next"), filepath.Join(f.dir, "..data")))
		}
		publish("..1", "1/s")
		f.must(os.Symlink(filepath.Join("..data", "shaper.yaml"), f.file))
		f.start()
		publish("..2", "2/s")
		f.must(os.RemoveAll(filepath.Join(f.dir, "..1")))
		f.after(2*time.Second, "2/s", "")
	})
}

const guarded = `target: http://a.example
rate: 1000/s
routes:
  - name: a
    drain_interval_ms: 250
  - name: b
auth:
  tokens: [{name: a, token: b, role: admin}]
`

func TestNoStageOfASlowWriteIsApplied(t *testing.T) {
	inBubble(t, func(f *follower) {
		f.save(guarded)
		f.start()
		next := strings.Replace(guarded, "250", "500", 1)
		for cut := range len(next) {
			f.save(next[:cut])
			f.after(4*time.Second, "", "")
		}
		f.save(next)
		f.after(2*time.Second, "2/s", "")
	})
}

func TestAFileLeftUnfinishedIsRefused(t *testing.T) {
	inBubble(t, func(f *follower) {
		open, _, _ := strings.Cut(guarded, "auth:")
		f.save(guarded)
		f.start()
		f.save(open)
		f.after(time.Minute, "", "every token is gone")
		f.save(open + "auth: none\n")
		f.after(6*time.Second, "4/s", "")

		f.save(open[:strings.Index(open, "250")+2])
		f.after(time.Minute, "", "looks cut short")
		f.now <- os.Interrupt
		f.after(0, "40/s", "")

		f.save(open + "queue_backend: redis\n")
		f.after(time.Minute, "", "needs a restart")
		f.save(open + "ttl: [\n")
		f.after(time.Minute, "", "not valid YAML")
	})
}

func TestWatchFollowsKeysFiles(t *testing.T) {
	inBubble(t, func(f *follower) {
		keys := filepath.Join(f.dir, "keys.json")
		f.save(atRate("1/s"))
		f.start()
		f.save(atRate("1/s") + "keys_file: keys.json\n")
		f.after(time.Minute, "", "keys.json")
		write(f.T, keys, `{"a": {"rate": "2/s"}}`)
		same(f.T, "rate", f.after(2*time.Second, "1/s", "").Routes[0].Keys["a"].Rate.String(), "2/s")
		write(f.T, keys, `{"a": {"rate": "3/s"}}`)
		same(f.T, "rate", f.after(2*time.Second, "1/s", "").Routes[0].Keys["a"].Rate.String(), "3/s")

		f.save(atRate("2/s") + "# no keys\n")
		f.after(2*time.Second, "2/s", "")
		write(f.T, keys, "{")
		f.after(time.Minute, "", "")
	})
}

func TestAConfigThatCouldNotBeAppliedIsOfferedAgain(t *testing.T) {
	inBubble(t, func(f *follower) {
		f.broken = errors.New("the store is away")
		f.save(atRate("1/s"))
		f.start()
		f.save(atRate("2/s"))
		f.after(2*time.Second, "", "the store is away")
		f.mu.Lock()
		f.broken = nil
		f.mu.Unlock()
		f.after(time.Minute, "2/s", "")
	})
}

func TestNeedsRestart(t *testing.T) {
	next := mustLoad(t, atRate("1/s")+"listen: 127.0.0.1:1\nlog: {level: debug}\nredis: {password: a}\nauth: none")
	same(t, "keys", mustLoad(t, minimal).NeedsRestart(next), []string{"listen", "redis"})
}
