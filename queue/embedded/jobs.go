package embedded

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/egressshaper/egress-shaper/queue"
)

// packedJob is a submission made ready on its caller's goroutine, to spare the writer.
type packedJob struct {
	id          string
	fingerprint uint64
	value       []byte
}

func packJobs(batch []queue.Submission) []packedJob {
	size := 0
	for i := range batch {
		j := &batch[i].Job
		size += fixedHead + 48 + len(j.ID) + len(j.Key) + len(j.Path) + len(j.Body) + 48*len(j.Headers)
	}
	packed, buffer, now := make([]packedJob, len(batch)), make([]byte, 0, size), time.Now().UnixNano()
	for i := range batch {
		job, start := batch[i].Job, len(buffer)
		head, names := record{at: now, fingerprint: job.Fingerprint()}, [3]string{job.ID, job.Key}
		if job.ID == "" {
			head.tag, names[0] = made, queue.NewID()
		}
		job.ID, job.Key = "", "" // the head has them
		buffer = appendRecord(buffer, head, names, func(to []byte) []byte { return queue.AppendRecord(to, &job) })
		packed[i] = packedJob{id: names[0], fingerprint: head.fingerprint, value: buffer[start:]}
	}
	return packed
}

func (r *route) Append(ctx context.Context, batch []queue.Submission, bounds queue.Bounds) (queue.Appended, error) {
	if len(batch) == 0 {
		state, err := r.State(ctx, bounds)
		return queue.Appended{Depth: state.Depth, Backpressure: state.Backpressure}, err
	}
	packed, results := packJobs(batch), make([]queue.Result, len(batch))
	size := func(i int) int { return len(packed[i].value) }
	err := r.submitEach(ctx, intakeLane, len(batch), size, func(e *edit, i int) (err error) {
		s, result := &batch[i], queue.Result{ID: batch[i].Job.ID}
		if err := e.press(bounds); err != nil {
			return err
		}
		if result.Verdict = e.judge(s, packed[i].fingerprint, bounds); result.Verdict == queue.Admitted {
			if err := e.admit(s, &packed[i]); err != nil {
				return err
			}
			result.ID, err = packed[i].id, e.press(bounds)
		}
		result.Depth, result.KeyDepth, result.Backpressure = e.depth, e.keyDepths[s.Job.Key], e.pressed
		results[i] = result
		return err
	})
	if err != nil {
		return queue.Appended{}, err
	}
	last := results[len(results)-1]
	return queue.Appended{Results: results, Depth: last.Depth, Backpressure: last.Backpressure}, nil
}

func (e *edit) judge(s *queue.Submission, fingerprint uint64, bounds queue.Bounds) queue.Verdict {
	if !s.Replay.IsZero() {
		if e.letters.get(seqOf(s.Replay)) == nil {
			return queue.Gone
		}
	} else if s.Job.ID != "" {
		known := e.newest(e.jobs, &e.jobIDs, s.Job.ID, nil)
		if known.seq == 0 {
			known = e.outcome(s.Job.ID, true)
		}
		switch {
		case known.seq != 0 && known.fingerprint == fingerprint:
			return queue.Duplicate
		case known.seq != 0:
			return queue.Conflict
		}
	}
	return bounds.Judge(s, e.depth, e.keyDepths[s.Job.Key], e.pressed)
}

func (e *edit) admit(s *queue.Submission, p *packedJob) error {
	var retired []match
	if !s.Replay.IsZero() {
		retired = []match{{seq: seqOf(s.Replay)}}
	} else if e.twins.used > 0 {
		retired = e.findTwins(s.Job.Twins(p.fingerprint))
	}
	if err := e.removeLetters(retired); err != nil {
		return err
	}
	seq, err := e.add(e.jobs, p.value)
	e.countJob(seq, p.value)
	e.appended = true
	return err
}

func (t *tally) countJob(seq uint64, value []byte) {
	t.depth++
	if r, ok := parseRecord(value); ok {
		t.jobIDs.add(tagOfBytes(r.id()), seq)
		if len(r.key()) > 0 {
			t.keyDepths[string(r.key())]++
		}
	}
}

func (t *tally) discountJob(seq uint64, r *record) {
	t.depth--
	t.jobIDs.remove(tagOfBytes(r.id()), seq)
	if key := string(r.key()); t.keyDepths[key] > 1 {
		t.keyDepths[key]--
	} else if key != "" {
		delete(t.keyDepths, key)
	}
}

func (r *route) Settle(ctx context.Context, batch []queue.Settlement) error {
	letters := make([][]byte, len(batch))
	for i := range batch {
		if s := &batch[i]; s.State == queue.DeadLettered && s.Letter != nil {
			letters[i] = packLetter(s.Letter)
		}
	}
	size := func(i int) int { return len(letters[i]) }
	return r.submitEach(ctx, settleLane, len(batch), size, func(e *edit, i int) error { return e.settle(&batch[i], letters[i]) })
}

func (e *edit) settle(s *queue.Settlement, letter []byte) error {
	seq := seqOf(s.Position)
	value := e.jobs.get(seq)
	if value == nil {
		return nil
	}
	e.dirty = true
	if s.State == queue.Queued {
		progress, _ := s.Progress.AppendBinary(binary.BigEndian.AppendUint64(nil, uint64(e.now.UnixNano())))
		return e.progress.put(seq, progress)
	}
	job, _ := parseRecord(value) // a damaged head was counted under no id or key
	e.discountJob(seq, &job)
	if err := errors.Join(e.jobs.delete(seq, value), e.progress.delete(seq, nil)); err != nil {
		return err
	}
	switch {
	case s.State != queue.DeadLettered:
		return e.remember(s, int(job.tag))
	case letter == nil:
		return nil
	}
	return e.addLetter(letter, e.findTwins(s.Letter.Twins()))
}

// jobReader turns records into entries, within a read transaction.
type jobReader struct {
	jobs *seqLog
	// progress is nil where no job has any.
	progress *seqLog
	now      time.Time
}

func (r *route) readJobs(ctx context.Context, read func(*jobReader) []queue.Entry) (batch queue.Batch, err error) {
	err = r.view(ctx, func(root *bolt.Bucket) {
		reader := &jobReader{jobs: r.backend.file.log(root, jobsBucket), now: time.Now()}
		if progress := r.backend.file.log(root, progressBucket); !progress.isEmpty() {
			reader.progress = progress
		}
		batch = queue.Batch{Entries: read(reader), Now: reader.now}
	})
	return batch, err
}

func (j *jobReader) entry(seq uint64, value []byte) queue.Entry {
	r, err := openRecord(seq, value, j.now)
	entry := queue.Entry{Position: position(seq), At: r.time()}
	if err == nil {
		entry.Job, err = queue.ParseRecord(r.payload)
	}
	if err != nil {
		entry.Fault, entry.Job.Body = err.Error(), r.payload
	}
	entry.Job.ID, entry.Job.Key, entry.Job.Body = string(r.id()), string(r.key()), bytes.Clone(entry.Job.Body)
	if j.progress == nil {
		return entry
	}
	if stored := j.progress.get(seq); stored != nil {
		// Progress that cannot be read may have said that the job was on its way.
		entry.Progress = &queue.Progress{At: j.now, Sending: true}
		if len(stored) > 8 && entry.Progress.UnmarshalBinary(stored[8:]) == nil {
			entry.Progress.At = time.Unix(0, int64(binary.BigEndian.Uint64(stored)))
		}
	}
	return entry
}

func (r *route) Fetch(ctx context.Context, positions []queue.Position) (queue.Batch, error) {
	return r.readJobs(ctx, func(j *jobReader) []queue.Entry {
		entries := make([]queue.Entry, 0, len(positions))
		for _, p := range positions {
			if value := j.jobs.get(seqOf(p)); value != nil {
				entries = append(entries, j.entry(seqOf(p), value))
			}
		}
		return entries
	})
}
