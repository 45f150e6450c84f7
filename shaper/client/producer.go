package client

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/egressshaper/egress-shaper/queue"
)

// A Producer's buffer holds this many bytes, counting a job as at least minCharge: 16,384 small jobs.
const (
	bufferBytes = 64 << 20
	minCharge   = 4 << 10
)

// Producer submits jobs to one route. It gives each an id, sends whatever has gathered as one
// batch, tries again when that is safe, and holds jobs back while the route is under backpressure.
// Jobs of one key and priority are queued in the order that they were added. A key that is full
// does not hold up the others, nor does backpressure hold up priority high.
//
// It is safe for concurrent use, and must be closed.
type Producer struct {
	buffer *semaphore.Weighted
	wake   chan struct{}
	abort  context.CancelCauseFunc
	done   chan struct{}
	// unheard is the first failure of a job that has no callback. The sender writes it.
	unheard error

	mu     sync.Mutex
	added  []*entry
	closed bool
}

// entry is a job that has no final answer yet.
type entry struct {
	id   string
	lane lane
	line []byte
	done func(Receipt, error)
	// abandoned means that nobody wants the job sent any more.
	abandoned atomic.Bool
}

func (e *entry) charge() int64 { return min(max(int64(len(e.line)), minCharge), bufferBytes) }

// Producer starts a Producer.
func (c *Client) Producer(route string) *Producer {
	ctx, abort := context.WithCancelCause(context.Background())
	p := &Producer{
		buffer: semaphore.NewWeighted(bufferBytes),
		wake:   make(chan struct{}, 1),
		abort:  abort,
		done:   make(chan struct{}),
	}
	go (&sender{client: c, route: route, producer: p}).run(ctx)
	return p
}

// Add copies a job into the buffer and returns. It blocks only while the buffer is full, until ctx
// ends. If it returns nil, done is called once with the job's answer, on the Producer's goroutine,
// and must not block or call the Producer. With a nil done, Close reports a failure.
func (p *Producer) Add(ctx context.Context, job Job, done func(Receipt, error)) error {
	_, err := p.add(ctx, &job, done)
	return err
}

func (p *Producer) add(ctx context.Context, job *Job, done func(Receipt, error)) (*entry, error) {
	if err := job.Validate(); err != nil {
		invalid := Receipt{ID: job.ID, Status: http.StatusBadRequest, State: Refused, Reason: ErrInvalid, Detail: err.Error()}
		if field, ok := errors.AsType[*queue.FieldError](err); ok {
			invalid.Field = field.Field
		}
		return nil, invalid.Err()
	}
	if job.ID == "" {
		job.ID = queue.NewID()
	}
	line := job.AppendJSON(make([]byte, 0, len(job.Body)+len(job.Path)+128))
	e := &entry{id: job.ID, lane: lane{job.Key, job.Priority}, line: append(line, '\n'), done: done}
	if err := p.buffer.Acquire(ctx, e.charge()); err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		p.buffer.Release(e.charge())
		return nil, ErrClosed
	}
	p.added = append(p.added, e)
	p.signal()
	return e, nil
}

func (p *Producer) signal() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// take appends the jobs added since it was last called, and reports whether they are the last.
func (p *Producer) take(to []*entry) ([]*entry, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	to = append(to, p.added...)
	clear(p.added)
	p.added = p.added[:0]
	return to, p.closed
}

func (p *Producer) finish(e *entry, receipt Receipt, err error) {
	receipt.ID = e.id
	if e.done != nil {
		e.done(receipt, err)
	} else if p.unheard == nil {
		p.unheard = err
	}
	p.buffer.Release(e.charge())
}

// Submit blocks until the job is accepted, or is refused for good with an *Error. Concurrent calls
// share a batch. If ctx ends first the job may still have been accepted, under the Receipt's ID.
func (p *Producer) Submit(ctx context.Context, job Job) (Receipt, error) {
	type answer struct {
		receipt Receipt
		err     error
	}
	answered := make(chan answer, 1)
	e, err := p.add(ctx, &job, func(r Receipt, err error) { answered <- answer{r, err} })
	if err != nil {
		return Receipt{ID: job.ID}, err
	}
	select {
	case a := <-answered:
		return a.receipt, a.err
	case <-ctx.Done():
		e.abandoned.Store(true)
		p.signal()
		return Receipt{ID: job.ID}, ctx.Err()
	}
}

// Close waits until every job has its answer. If ctx ends first, those that remain fail with
// ErrClosed and Close returns ctx's error. Otherwise it returns the first failure of a job that
// was added with no callback.
func (p *Producer) Close(ctx context.Context) error {
	p.mu.Lock()
	p.closed = true
	p.signal()
	p.mu.Unlock()
	defer p.abort(ErrClosed)
	select {
	case <-p.done:
		return p.unheard
	case <-ctx.Done():
		p.abort(ErrClosed)
		<-p.done
		return ctx.Err()
	}
}

// SubmitAll submits jobs as a Producer does, and returns a Receipt for each, in order. A job that
// is refused for good is no error: see its Receipt's Err. After an error no further job is sent,
// and those with no answer have a zero Status; they are safe to submit again under the Receipts' ids.
func (c *Client) SubmitAll(ctx context.Context, route string, jobs []Job) ([]Receipt, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	p := c.Producer(route)
	receipts := make([]Receipt, len(jobs))
	for i, job := range jobs {
		receipts[i].ID = job.ID
		_, err := p.add(ctx, &job, func(r Receipt, err error) {
			if receipts[i] = r; r.Status == 0 {
				stop(err)
				p.abort(err)
			}
		})
		if e, ok := errors.AsType[*Error](err); ok {
			receipts[i] = Receipt{ID: e.ID, Status: e.Status, State: Refused, Reason: e.Reason, Field: e.Field, Detail: e.Detail}
		}
	}
	_ = p.Close(ctx) // every job has a callback, so this could only repeat ctx's error
	return receipts, context.Cause(ctx)
}
