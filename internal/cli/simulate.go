package cli

import (
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/egressshaper/egress-shaper/internal/config"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
	"github.com/egressshaper/egress-shaper/shaper/simulate"
)

// The flags that go only with a profile, and only with files.
var (
	profileFlags = []string{"steady", "burst-factor", "burst-length", "length", "keys"}
	logFlags     = []string{"time-field", "key-field", "skip-bad"}
)

// simulation is the flags of simulate.
type simulation struct {
	flags                  *pflag.FlagSet
	file, route, algorithm string
	rate                   limit.Rate
	depth                  int
	replyTime              time.Duration
	profile                simulate.Profile
	reader                 simulate.Reader
	json                   bool
}

func simulateCommand() *cobra.Command {
	s := &simulation{replyTime: 100 * time.Millisecond}
	command := &cobra.Command{
		Use:   "simulate [FILE...]",
		Short: "Try a route on a burst, or on the arrivals of a log, in virtual time",
		Long: `Try a route on a burst, or on the arrivals of a log, in virtual time.

It runs the real admission and scheduling code, compares the five algorithms and recommends a depth.
It sends nothing. A FILE is an access log or JSON Lines with a time field, and may be gzipped; - is
standard input. With no FILE, the traffic is an even load with one burst.`,
		Example: `  shaper simulate --rate 100/s
  shaper simulate --rate 100/s --depth 500 --steady 90/s --burst-factor 3 --burst-length 5s
  shaper simulate --config shaper.yaml --route crm access.log access.log.1.gz
  shaper simulate --rate 600/min --reply-time 2s --json arrivals.jsonl`,
		RunE: s.run,
	}
	flags := command.Flags()
	s.flags, flags.SortFlags = flags, false
	flags.StringVarP(&s.file, "config", "c", "", "the YAML `file` that has the route (or SHAPER_CONFIG)")
	_ = command.MarkFlagFilename("config", "yaml", "yml", "json") // fails only for an unknown flag
	flags.StringVarP(&s.route, "route", "r", "", "the route's `name` (or SHAPER_ROUTE); not needed where there is one route")
	flags.Func("rate", "the partner's cap, as a `rate` such as 100/s or 7/min, over the config's", parseInto(&s.rate, limit.ParseRate))
	flags.IntVar(&s.depth, "depth", 0, "max_queue_depth, over the config's")
	flags.StringVar(&s.algorithm, "algorithm", "", "the algorithm to draw and advise on, by `name`, over the config's")
	flags.Func("reply-time", "the `time` that the partner takes to answer (default 100ms)", parseInto(&s.replyTime, queue.ParseDuration))
	flags.Float64Var(&s.profile.Cost, "cost", 0, "the cost of each job that names none")

	flags.Func("steady", "the `rate` of arrivals outside the burst (default 80% of the cap)", parseInto(&s.profile.Steady, limit.ParseRate))
	flags.Float64Var(&s.profile.BurstFactor, "burst-factor", 3, "how many times the steady rate the burst is")
	flags.Func("burst-length", "the `time` that the burst lasts (default 5s, and longer on a slow route)", parseInto(&s.profile.BurstLength, queue.ParseDuration))
	flags.Func("length", "the `time` that the traffic lasts (default: until the burst has drained)", parseInto(&s.profile.Length, queue.ParseDuration))
	flags.IntVar(&s.profile.Keys, "keys", 0, "the number of keys that share the traffic evenly")

	flags.StringVar(&s.reader.TimeField, "time-field", "", "the JSON `field` with the time (default time, timestamp, ts and the like)")
	flags.StringVar(&s.reader.KeyField, "key-field", "", "the JSON `field` with the key (default key); for an access log, client or user")
	flags.BoolVar(&s.reader.SkipBad, "skip-bad", false, "leave out the lines that cannot be read, and count them")
	flags.BoolVar(&s.json, "json", false, "print JSON")
	return command
}

func parseInto[T any](value *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*value, err = parse(text)
		return err
	}
}

func (s *simulation) run(command *cobra.Command, files []string) error {
	if err := s.checkFlags(len(files) > 0); err != nil {
		return usageError{err}
	}
	cfg, err := s.chooseRoute()
	if err != nil {
		return err
	}
	var traffic *simulate.Traffic
	if len(files) > 0 {
		traffic, err = s.read(files, command.InOrStdin())
	} else if traffic, err = s.profile.Traffic(cfg); err != nil {
		err = usageError{err}
	}
	if err != nil {
		return err
	}
	report, err := simulate.Run(command.Context(), cfg, traffic, s.replyTime)
	if fault, ok := errors.AsType[*queue.FieldError](err); ok {
		return fmt.Errorf("%w\n%s", err, map[string]string{
			"cost": "--cost gives a cost to the jobs that name none",
			"key":  "--keys gives keys to a profile, and --key-field finds them in a file",
		}[fault.Field])
	} else if err != nil {
		return err
	}
	if s.json {
		return printJSON(command.OutOrStdout(), report, "  ")
	}
	return printSimulation(command.OutOrStdout(), report)
}

// checkFlags refuses a flag that would otherwise be passed over in silence.
func (s *simulation) checkFlags(hasFiles bool) error {
	if i := slices.IndexFunc(profileFlags, s.flags.Changed); i >= 0 && hasFiles {
		return fmt.Errorf("--%s shapes a burst profile, so it does not go with a file of arrivals", profileFlags[i])
	}
	if i := slices.IndexFunc(logFlags, s.flags.Changed); i >= 0 && !hasFiles {
		return fmt.Errorf("--%s goes with a file of arrivals", logFlags[i])
	}
	switch p := &s.profile; {
	case p.BurstFactor == 0, s.flags.Changed("burst-length") && p.BurstLength == 0:
		return errors.New("for no burst, give --burst-factor 1")
	case s.flags.Changed("length") && p.Length == 0:
		return errors.New("--length must be above zero")
	}
	return nil
}

// chooseRoute returns the route of the config, or else the default one, with the flags laid over it.
func (s *simulation) chooseRoute() (route.Config, error) {
	chosen := route.Default()
	chosen.Target = "http://partner.invalid"
	switch file := cmp.Or(s.file, os.Getenv("SHAPER_CONFIG")); {
	case file != "":
		cfg, err := config.Load(config.Source{File: file})
		if err != nil {
			return chosen, err
		}
		if chosen, err = routeNamed(cfg.Routes, cmp.Or(s.route, os.Getenv("SHAPER_ROUTE"))); err != nil {
			return chosen, usageError{err}
		}
	case s.route != "":
		return chosen, usageError{errors.New("--route goes with --config")}
	case !s.flags.Changed("rate"):
		return chosen, usageError{errors.New("give --rate R, such as 100/s, or --config FILE")}
	}
	chosen.Rate = cmp.Or(s.rate, chosen.Rate)
	if s.flags.Changed("depth") {
		chosen.MaxQueueDepth = s.depth
	}
	if algorithm := limit.Algorithm(strings.ReplaceAll(strings.ToLower(s.algorithm), "-", "_")); algorithm != "" && algorithm != chosen.Algorithm {
		chosen.Algorithm, chosen.Burst, chosen.TimeZone = algorithm, 0, ""
	}
	if err := chosen.Validate(); err != nil {
		return chosen, usageError{err}
	}
	return chosen, nil
}

func routeNamed(routes []route.Config, name string) (route.Config, error) {
	names := make([]string, len(routes))
	for i := range routes {
		if names[i] = routes[i].Name; names[i] == name || name == "" && len(routes) == 1 {
			return routes[i], nil
		}
	}
	list := shorten(strings.Join(names, ", "), 500)
	if name == "" {
		return route.Config{}, fmt.Errorf("the config has %d routes; name one with --route: %s", len(routes), list)
	}
	return route.Config{}, fmt.Errorf("the config has no route %q, only %s", name, list)
}

func (s *simulation) read(files []string, stdin io.Reader) (*simulate.Traffic, error) {
	s.reader.Cost = s.profile.Cost
	for _, name := range files {
		err := s.readFile(name, stdin)
		if _, bad := errors.AsType[*simulate.LineError](err); bad {
			return nil, fmt.Errorf("%w\n--skip-bad leaves such lines out, and --time-field names another field for the time", err)
		} else if err != nil {
			return nil, err
		}
	}
	return s.reader.Traffic()
}

func (s *simulation) readFile(name string, stdin io.Reader) error {
	if name == "-" {
		return s.reader.Read("standard input", stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if !strings.EqualFold(filepath.Ext(name), ".gz") {
		return s.reader.Read(name, file)
	}
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		return fmt.Errorf("unpack %s: %w", name, err)
	}
	return s.reader.Read(name, unpacked)
}
