package config

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/egressshaper/egress-shaper/internal/api"
	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper/limit"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// dynamicRetryAfter is how a route.RetryAfter of zero is written.
const dynamicRetryAfter = "dynamic_based_on_queue_position"

// interval is drain_interval_ms, as the rate that it stands for.
type interval limit.Rate

// parsers read the types that have a written form of their own.
var parsers = map[reflect.Type]func(string) (any, error){
	reflect.TypeFor[limit.Rate]():       parser(limit.ParseRate),
	reflect.TypeFor[route.Bytes]():      parser(route.ParseBytes),
	reflect.TypeFor[time.Duration]():    parser(parseDuration),
	reflect.TypeFor[route.RetryAfter](): parser(parseRetryAfter),
	reflect.TypeFor[interval]():         parser(parseInterval),
}

func parser[T any](parse func(string) (T, error)) func(string) (any, error) {
	return func(text string) (any, error) { return parse(text) }
}

// choices lists the words that each enumerated type allows.
var choices = map[reflect.Type][]string{}

// synonyms are further spellings of a choice.
var synonyms = map[string]string{"redis_stream": "redis", "redis_streams": "redis", "warning": "warn"}

func init() {
	choose(EmbeddedBackend, RedisBackend, KafkaBackend)
	choose(Reject)
	choose[LogLevel]("debug", "info", "warn", "error")
	choose(LogText, LogJSON)
	choose(api.Producer, api.Viewer, api.Admin)
	choose(route.Algorithms...)
	choose(route.FromSend, route.FromReply)
	choose(route.AtLeastOnce, route.AtMostOnce)
	choose(route.RejectWith429, route.DeadLetter)
	choose(route.SignalHeader, route.Signal503)
	choose(route.PerRoute, route.PerKey, route.PerProducer)
	choose(route.Requests, route.Cost)
}

func choose[T ~string](words ...T) {
	for _, word := range words {
		choices[reflect.TypeFor[T]()] = append(choices[reflect.TypeFor[T]()], string(word))
	}
}

func isScalar(t reflect.Type) bool {
	kind := t.Kind()
	return parsers[t] != nil || kind != reflect.Struct && kind != reflect.Map && kind != reflect.Slice && kind != reflect.Pointer
}

// setScalar reads text as the type of into asks. Going by the text, and not by the type that YAML
// would guess for it, keeps 0123 as it is in a string and makes it 123 in a number.
func setScalar(into reflect.Value, name, text string) error {
	words, parse := choices[into.Type()], parsers[into.Type()]
	if into.Kind() == reflect.String && words == nil {
		into.SetString(text)
		return nil
	}
	text = strings.TrimSpace(text)
	switch {
	case parse != nil:
		value, err := parse(text)
		if err != nil {
			return err
		}
		into.Set(reflect.ValueOf(value))
	case words != nil:
		word := strings.ToLower(text)
		if usual, ok := synonyms[word]; ok {
			word = usual
		}
		if !slices.Contains(words, word) {
			return errors.New("must be " + route.Either(words))
		}
		into.SetString(word)
	case into.Kind() == reflect.Bool:
		truth, err := parseBool(text)
		into.SetBool(truth)
		return err
	default:
		return setNumber(into, name, text)
	}
	return nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("must be true or false")
}

var numberForm = regexp.MustCompile(`^[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

func parseNumber(text string) (float64, bool) {
	number, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	return number, err == nil && numberForm.MatchString(text)
}

// grouped matches what is ten thousand in some countries and ten in others.
var grouped = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)

func setNumber(into reflect.Value, name, text string) error {
	if strings.HasSuffix(name, "_percent") {
		text = strings.TrimSpace(strings.TrimSuffix(text, "%"))
	}
	number, ok := parseNumber(text)
	switch {
	case into.CanFloat() && !ok:
		return errors.New("must be a plain number, such as 2500 or 0.5")
	case into.CanFloat():
		into.SetFloat(number)
	case !ok || number != math.Trunc(number) || grouped.MatchString(text):
		return errors.New("must be a plain whole number, such as 2500")
	case math.Abs(number) > 1<<53 || into.OverflowInt(int64(number)):
		return errors.New("is too large")
	default:
		into.SetInt(int64(number))
	}
	return nil
}

func parseDuration(text string) (time.Duration, error) {
	if number, bare := parseNumber(text); bare && number == 0 {
		return 0, nil
	} else if bare {
		return 0, errors.New("needs a unit, such as 500ms, 30s, 5m, 2h or 7d")
	}
	duration, err := queue.ParseDuration(text)
	if err != nil || duration < 0 {
		return 0, errors.New("must be a duration, such as 500ms, 30s, 5m, 2h or 7d")
	}
	return duration, nil
}

func parseRetryAfter(text string) (route.RetryAfter, error) {
	if strings.EqualFold(text, dynamicRetryAfter) {
		return 0, nil
	}
	wait, err := parseDuration(text)
	if err != nil || wait == 0 {
		return 0, fmt.Errorf("must be %s, or a duration with a unit, such as 30s", dynamicRetryAfter)
	}
	return route.RetryAfter(wait), nil
}

// parseInterval gives a short interval a period of a second, which is what it is promised over.
func parseInterval(text string) (interval, error) {
	const day = 86_400_000
	millis, ok := parseNumber(text)
	switch {
	case !ok || millis < 0.001 || millis > day:
		return interval{}, fmt.Errorf("must be a plain number of milliseconds from 0.001 to %d, such as 10", day)
	case millis < 1000:
		return interval{Count: 1000 / millis, Period: time.Second}, nil
	}
	return interval{Count: 1, Period: time.Duration(millis * float64(time.Millisecond))}, nil
}
