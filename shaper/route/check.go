package route

import (
	"errors"
	"fmt"
	"slices"

	"github.com/egressshaper/egress-shaper/queue"
)

// ErrTooLarge means that a job's body is over the route's max_job_bytes.
var ErrTooLarge = errors.New("the job is too large")

// Checker judges jobs by a route's rules. It is safe for concurrent use.
type Checker struct {
	config *Config
	keys   keyRule
	costed []Cap
}

// Checker works out once what Check needs for every job. The config must be valid, and stay unchanged.
func (c *Config) Checker() *Checker {
	checker := &Checker{config: c, keys: c.keyRule()}
	for _, limit := range c.Caps() {
		if limit.Rule.Weighted {
			checker.costed = append(checker.costed, limit)
		}
	}
	return checker
}

// Check is Checker().Check, for a single job.
func (c *Config) Check(job *queue.Job) error { return c.Checker().Check(job) }

// Check reports why the route cannot send a job that is valid in itself.
// The error is or wraps a *queue.FieldError.
func (c *Checker) Check(job *queue.Job) error {
	if size := Bytes(len(job.Body)); size > c.config.MaxJobBytes {
		return tooLarge{&queue.FieldError{
			Field:   "body",
			Problem: fmt.Sprintf("is %d bytes; the route's max_job_bytes is %d", size, c.config.MaxJobBytes),
		}}
	}
	if problem := c.keys.problem(job.Key); problem != "" {
		return &queue.FieldError{Field: "key", Problem: problem}
	}
	for i := range c.costed {
		limit := &c.costed[i]
		if !limit.Applies(job) {
			continue
		}
		if job.Cost == 0 && c.config.DefaultCost == nil {
			return &queue.FieldError{Field: "cost", Problem: "is required, because " + limit.Name + " counts cost and the route has no default_cost"}
		}
		if cost, most := c.config.CostOf(job), limit.Rule.Capacity(); cost > most {
			return &queue.FieldError{Field: "cost", Problem: fmt.Sprintf("is %.10g, which can never fit: %s allows at most %.10g at once", cost, limit.Name, most)}
		}
	}
	return nil
}

// CheckStreamed is Check for a call whose job holds only the start of its body. The whole has length
// bytes, or -1 if that is unknown. It sets the job's cost where that goes by the length.
func (c *Checker) CheckStreamed(job *queue.Job, length int64) error {
	price := c.config.DefaultCost
	if job.Cost == 0 && price != nil && price.PerBodyByte > 0 && slices.ContainsFunc(c.costed, func(limit Cap) bool { return limit.Applies(job) }) {
		if length < 0 {
			return &queue.FieldError{Field: "cost", Problem: "is required, because default_cost counts bytes and this large body has no Content-Length"}
		}
		job.Cost = price.of(length)
	}
	return c.Check(job)
}

// CheckStored is Check for a job that will be kept in the store, where a credential would rest
// in plain text.
func (c *Checker) CheckStored(job *queue.Job) error {
	if !c.config.StoreCredentials {
		if header := job.Credential(); header != "" {
			return &queue.FieldError{
				Field:   "headers",
				Problem: header + " would be stored with the job; put it in the route's `headers`, or set `store_credentials: true`",
			}
		}
	}
	return c.Check(job)
}

// tooLarge is ErrTooLarge with the words of its FieldError.
type tooLarge struct{ field *queue.FieldError }

func (e tooLarge) Error() string   { return e.field.Error() }
func (e tooLarge) Unwrap() []error { return []error{e.field, ErrTooLarge} }
