package api

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/egressshaper/egress-shaper/queue"
	"github.com/egressshaper/egress-shaper/shaper"
	"github.com/egressshaper/egress-shaper/shaper/client"
)

// The limits of one batch.
const (
	maxBatchJobs  = 1_000_000
	maxBatchBytes = 16 << 30
)

// batch admits JSON Lines a chunk at a time. Its answers wait until the body has ended: a client
// that writes all before it reads would otherwise block the writing of them, and so the reading.
type batch struct {
	server  *Server
	request *request
	admit   door
	input   *bufio.Reader
	key     string
	// lines and seen count the lines read, and those of them that are not blank.
	lines, seen int

	// The chunk: a slot for each line, and a job for each slot that has no refusal.
	slots []slot
	jobs  []queue.Job
	size  int
	held  claim
	// starved refuses the rest of a chunk, so that no job overtakes one that found no memory.
	starved bool

	answers spool
	level   shaper.Level
}

type slot struct {
	line    int
	refusal *shaper.Receipt
}

func (s *Server) submitBatch(w http.ResponseWriter, r *request, admit door) error {
	key := r.Header.Get(idempotencyKey)
	if key != "" {
		if err := (&queue.Job{ID: key + ":" + strconv.Itoa(maxBatchJobs)}).Validate(); err != nil {
			return blameHeader(err)
		}
	}
	var body io.Reader = http.NoBody
	if r.ContentLength != 0 {
		body = http.MaxBytesReader(w, io.NopCloser(&streamReader{server: s, w: w, body: r.Body}), maxBatchBytes)
	}
	buffer := int64(64 << 10)
	if r.ContentLength >= 0 {
		buffer = min(buffer, r.ContentLength+1)
	}
	b := &batch{server: s, request: r, admit: admit, key: key, input: bufio.NewReaderSize(body, int(buffer)), held: claim{budget: &s.bodies}}
	defer b.held.release()
	defer b.answers.close()

	if stopped := b.read(); stopped != nil {
		stopped.Detail += "; nothing from this line on was taken"
		b.answers.pending = appendReceipt(b.answers.pending, receiptOf(stopped), b.lines)
		_, _ = io.Copy(io.Discard, b.input) // the client may not read until it has written all
	}
	setLevel(w.Header(), b.level)
	setRoom(w.Header(), r.route, b.level)
	w.Header().Set("Content-Type", linesType)
	w.Header().Set("Content-Length", strconv.FormatInt(b.answers.size(), 10))
	_, _ = io.Copy(streamWriter{s, w}, b.answers.reader())
	return nil
}

func receiptOf(p *client.Error) *shaper.Receipt {
	return &shaper.Receipt{Status: p.Status, State: shaper.Refused, Reason: string(p.Reason), Detail: p.Detail, RetryAfter: p.RetryAfter}
}

// read admits the body's jobs. If it stops before the end it says why, and b.lines says where.
func (b *batch) read() *client.Error {
	defer b.flush()
	for {
		if len(b.slots) == client.ChunkJobs || b.size >= client.ChunkBytes || b.inputPaused() {
			b.flush()
		}
		b.lines++
		if err := b.answers.spill(); err != nil {
			return problem(client.ErrTooLarge, "the answers to so large a batch cannot be held (%v); send smaller batches", err)
		}
		line, err := b.readLine()
		if _, over := errors.AsType[*http.MaxBytesError](err); over {
			return problem(client.ErrTooLarge, "a batch holds at most %d bytes", int64(maxBatchBytes))
		}
		var refusal *shaper.Receipt
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, errOverLimit):
			refusal = new(b.request.route.Reject(tooLarge(b.request.route.Config())))
		case errors.Is(err, errOverBudget):
			b.starved, refusal = true, receiptOf(busy())
		case err != nil:
			return b.server.cutShort(err)
		case len(bytes.TrimLeft(line, blank)) == 0:
			continue
		}
		if b.seen++; b.seen > maxBatchJobs {
			return problem(client.ErrTooLarge, "a batch holds at most %d jobs", maxBatchJobs)
		}
		if refusal == nil {
			refusal = b.parse(line)
		}
		b.slots = append(b.slots, slot{b.lines, refusal})
	}
}

// inputPaused reports whether the next line may be long in coming, so that the jobs of a slow pipe
// are queued as they arrive. A body of known length is chunked by size alone.
func (b *batch) inputPaused() bool {
	if b.request.ContentLength >= 0 {
		return false
	}
	buffered, _ := b.input.Peek(b.input.Buffered())
	return bytes.IndexByte(buffered, '\n') < 0
}

// readLine returns the next line, which is good until the next call. It passes over one that cannot
// be held, with errOverLimit or errOverBudget. A line that an error cut short is never returned.
func (b *batch) readLine() (line []byte, fault error) {
	for {
		part, err := b.input.ReadSlice('\n')
		more := errors.Is(err, bufio.ErrBufferFull)
		switch {
		case err != nil && !more && (err != io.EOF || len(part)+len(line) == 0 && fault == nil):
			return nil, err
		case fault != nil:
		case len(line) > 0 && int64(len(line)+len(part)) > maxJobText(b.request.route.Config()):
			line, fault = nil, errOverLimit
		case b.starved && len(bytes.TrimLeft(part, blank)) > 0 || !b.held.grow(len(part)):
			line, fault = nil, errOverBudget
		case line == nil && !more:
			line, b.size = part, b.size+len(part)
		default:
			line, b.size = append(line, part...), b.size+len(part)
		}
		if !more {
			return line, fault
		}
	}
}

// parse adds a line's job to the chunk, or returns its refusal.
func (b *batch) parse(line []byte) *shaper.Receipt {
	job, err := queue.ParseJob(line)
	if err != nil {
		return new(b.request.route.Reject(explainSeveral(line, err, "write one job to a line")))
	}
	if job.ID == "" && b.key != "" {
		job.ID = b.key + ":" + strconv.Itoa(b.seen)
	}
	b.jobs = append(b.jobs, job)
	return nil
}

// flush admits the chunk and writes its answers.
func (b *batch) flush() {
	var receipts []shaper.Receipt
	if len(b.jobs) > 0 {
		receipts, b.level, _ = b.admit(b.request.Context(), b.request.caller.name, b.jobs) // the receipts tell of any error
	}
	for _, slot := range b.slots {
		receipt := slot.refusal
		if receipt == nil {
			receipt, receipts = &receipts[0], receipts[1:]
		}
		if receipt.Accepted() {
			slot.line = 0
		}
		b.answers.pending = appendReceipt(b.answers.pending, receipt, slot.line)
	}
	clear(b.jobs)
	b.slots, b.jobs, b.size, b.starved = b.slots[:0], b.jobs[:0], 0, false
	b.held.release()
}
