//go:build linux

// Command bench runs the shaper's real binaries and their peers side by side against the partner,
// and prints Markdown tables. docs/benchmarks.md gives the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/egressshaper/egress-shaper/internal/kafkatest"
	"github.com/egressshaper/egress-shaper/internal/nodetest"
	"github.com/egressshaper/egress-shaper/internal/redistest"
)

type scenario struct {
	name, about string
	run         func(*bench)
}

var scenarios = []scenario{
	{"pace", "the cap, its use and evenness at each of -rates", (*bench).pace},
	{"slow", "the same at 100/s, with replies that take 2 s", (*bench).slow},
	{"freeze", "the fullest second at 100/s, around a 2 s SIGSTOP", (*bench).freeze},
	{"takeover", "the silence after the owner gets kill -9 or SIGTERM", (*bench).takeover},
	{"drain", "sending -jobs with the limit lifted", (*bench).drain},
	{"enqueue", "accepting -jobs by batch, by the Go client and one by one", (*bench).enqueue},
	{"keys", "draining -keys keys under three limits, against a plain route", (*bench).keyed},
	{"memory", "an owner that takes over -backlog jobs", (*bench).memory},
	{"proxy", "evenness at 1,000/s, speed with the limit lifted, and -callers at once", (*bench).proxy},
	{"run", "the time to the first request of shaper run", (*bench).batchRun},
}

var backends = []string{"embedded", "redis", "kafka"}

// bench is one invocation: its flags, and what its trials share.
type bench struct {
	backends, peers                         []string // peers is nil for each scenario's own choice
	rates                                   []int
	seconds, repeats                        int
	jobs, backlog, keys, callers, bodyBytes int
	profiles                                string

	dir       string
	binaries  nodetest.Binaries
	goPeers   func() (string, error)
	nodePeers func() (string, error)
	kafka     *kafkatest.Cluster
	nextRedis *redistest.Server
	lifted    map[string]outcome // the peers' runs with no limit, which drain and enqueue share
	trials    int
	failures  int
}

func main() {
	b, chosen := parseFlags()
	if err := b.run(chosen); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() (*bench, []scenario) {
	b := &bench{backends: backends, rates: []int{10, 100, 1000, 5000}, lifted: map[string]outcome{}}
	listFlag("backends", "back ends to run (default all)", backends, &b.backends)
	listFlag("peers", "peers to run (default: those that suit each scenario)", slices.Sorted(maps.Keys(peers)), &b.peers)
	flag.Func("rates", "requests a second, for pace (default 10,100,1000,5000)", func(text string) error {
		b.rates = nil
		for field := range strings.SplitSeq(text, ",") {
			rate, err := strconv.Atoi(field)
			if err != nil || rate < 1 {
				return fmt.Errorf("%q is not a whole number above zero", field)
			}
			b.rates = append(b.rates, rate)
		}
		return nil
	})
	sizeFlag("seconds", "length of a paced run", 6, &b.seconds)
	sizeFlag("repeats", "runs behind each figure", 3, &b.repeats)
	sizeFlag("jobs", "jobs in a run with the limit lifted", 100_000, &b.jobs)
	sizeFlag("backlog", "jobs queued in memory", 1_000_000, &b.backlog)
	sizeFlag("keys", "keys in keys", 10_000, &b.keys)
	sizeFlag("callers", "waiting callers in proxy", 10_000, &b.callers)
	flag.IntVar(&b.bodyBytes, "body", 200, "bytes of random text in a job")
	flag.Func("profile", "`directory` for a CPU profile of each shaper process", func(dir string) (err error) {
		b.profiles, err = filepath.Abs(dir)
		return errors.Join(err, os.MkdirAll(dir, 0o750))
	})
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "Usage: bench [flags] [scenario...]\n\nScenarios (default all):")
		for _, s := range scenarios {
			fmt.Fprintf(os.Stderr, "  %-9s %s\n", s.name, s.about)
		}
		fmt.Fprintln(os.Stderr, "\nFlags:")
		flag.PrintDefaults()
	}
	flag.Parse()

	var chosen []scenario
	for _, name := range flag.Args() {
		i := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == name })
		if i < 0 {
			fmt.Fprintf(os.Stderr, "no scenario is named %q (flags go before scenarios)\n", name)
			flag.Usage()
			os.Exit(2)
		}
		chosen = append(chosen, scenarios[i])
	}
	if chosen == nil {
		chosen = scenarios
	}
	return b, chosen
}

func listFlag(name, usage string, allowed []string, list *[]string) {
	choices := strings.Join(allowed, ",") + " or none"
	flag.Func(name, usage+": any of "+choices, func(text string) error {
		*list = slices.DeleteFunc(strings.Split(text, ","), func(item string) bool { return item == "none" })
		for _, item := range *list {
			if !slices.Contains(allowed, item) {
				return fmt.Errorf("%q is not one of %s", item, choices)
			}
		}
		return nil
	})
}

func sizeFlag(name, usage string, initial int, size *int) {
	*size = initial
	flag.Func(name, fmt.Sprintf("%s (default %d)", usage, initial), func(text string) (err error) {
		if *size, err = strconv.Atoi(text); err != nil || *size < 1 {
			return errors.New("not a whole number above zero")
		}
		return nil
	})
}

func (b *bench) run(chosen []scenario) (err error) {
	if b.dir, err = os.MkdirTemp("", "shaper-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if b.binaries, err = nodetest.Build(b.dir); err != nil {
		return err
	}
	b.goPeers, b.nodePeers = sync.OnceValues(b.buildGoPeers), sync.OnceValues(installNodePeers)
	if slices.Contains(b.backends, "kafka") {
		if b.kafka, err = kafkatest.Launch(kafkatest.Options{}); err != nil {
			return err
		}
		defer b.kafka.Stop()
	}
	defer func() {
		if b.nextRedis != nil {
			b.nextRedis.Kill()
		}
	}()
	b.printSetting()
	for _, s := range chosen {
		s.run(b)
	}
	if b.failures > 0 {
		return fmt.Errorf("%d of %d trials failed", b.failures, b.trials)
	}
	return nil
}
