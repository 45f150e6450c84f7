package queue

import (
	"context"
	"errors"
	"time"
)

// Errors that callers tell apart. Any other error means that the store is away.
var (
	// ErrNotFound means that no job or letter with that id is remembered.
	ErrNotFound = errors.New("not found")
	// ErrNoSpace means that the store is out of disk or memory. Only Append and AddLetters
	// return it: a full store can still be drained.
	ErrNoSpace = errors.New("the store is full")
	// ErrLeaseLost means that the lease has ended.
	ErrLeaseLost = errors.New("the lease was lost")
)

// Backend is a connection to one store. It is safe for concurrent use.
type Backend interface {
	// Open returns a route's store, creating what it lacks. Opening a route again, with other
	// options, is allowed while earlier Stores and their leases are in use.
	Open(ctx context.Context, options Options) (Store, error)
	// Routes names the routes that have been opened on this store, by any node.
	Routes(ctx context.Context) ([]string, error)
	// Ping reports whether the store answers.
	Ping(ctx context.Context) error
	Close() error
}

// Options is what a store needs to know about its route.
type Options struct {
	Route string
	// RoutingKey names the dead-letter stream or topic. Empty means the default.
	RoutingKey string
	// DedupeWindow is how long the outcome of a finished job is remembered. Zero is not at all.
	// A dead letter is found by Lookup for as long as it is kept.
	DedupeWindow time.Duration
	// DedupeMaxIDs bounds the remembered outcomes; the oldest go first. Ids that producers chose
	// and ids that the store made each have this bound, so the second kind cannot evict the first.
	// A store may forget a little late, never early.
	DedupeMaxIDs int
	// ReplyBytes bounds the replies that are kept beside outcomes. The newest stay: about half
	// of this at least.
	ReplyBytes int64
	// SourceTopic, on Kafka, is a topic of the user's own to drain.
	SourceTopic string
	// SourceRaw takes each record of SourceTopic as a body and a key, not as job JSON.
	SourceRaw bool
	// Existing opens a route that Backend.Routes names only to read its State. Nothing is created,
	// and the other options have no effect on what is stored.
	Existing bool
}

// Store is one route's queue, as any node sees it. It is safe for concurrent use. A method that
// changes it returns once the change is durable, and fails quickly when the store is away.
// A store keeps no reference to the slices that it is given, and does not change them. The caller
// owns what it returns. A node sees its own changes at once, and those of others at most a moment later.
type Store interface {
	// Append admits each submission in order, atomically with the checks of Bounds and of its id.
	// It does not validate jobs. Only an admitted job retires its twins (see Job.Twins).
	Append(ctx context.Context, batch []Submission, bounds Bounds) (Appended, error)
	// Fetch returns those of the positions that are still unfinished, in the order asked.
	Fetch(ctx context.Context, positions []Position) (Batch, error)
	// Settle applies each settlement whose job is still unfinished and ignores the others, so it
	// is safe to repeat. It needs no lease: an outcome is true whoever reports it.
	Settle(ctx context.Context, batch []Settlement) error
	// Lookup finds a job by id: a queued one first, then the newest outcome or letter.
	// A replay can queue an id twice: it is then Queued until both jobs have finished.
	Lookup(ctx context.Context, id string) (Found, error)
	// State reads the route's counters, owner and board.
	State(ctx context.Context, bounds Bounds) (State, error)
	// Post writes notes on the board, which is small and which any node may write.
	// With wake, the owner's Feed returns at once with Woken set, from its current or its next call.
	Post(ctx context.Context, notes []Note, wake bool) error
	// Acquire waits until this node holds the route's lease, or ctx ends or the store fails.
	// The lease outlives ctx.
	Acquire(ctx context.Context, owner Owner) (Lease, error)

	// AddLetters stores the letters of jobs that were not queued, within bounds. A letter that has
	// a twin (see Letter.Twins) with the same fingerprint adds nothing; any other twin is replaced.
	// It returns the id that each is kept under, or "" where there was no room. A letter has room
	// if the bounds hold once it is in and the twins that it replaces are out.
	AddLetters(ctx context.Context, letters []Letter, bounds LetterBounds) ([]string, error)
	// Letters lists up to limit letters after a position, oldest first. It may return fewer, to
	// bound the bytes, but returns none only at the end. The zero Position is the start,
	// and after need not be the position of any letter.
	Letters(ctx context.Context, after Position, limit int) (LetterPage, error)
	// RemoveLetters deletes letters and returns how many of them were there.
	RemoveLetters(ctx context.Context, positions []Position) (int, error)

	// Close frees what this Store holds in the process. It deletes nothing.
	Close() error
}

// Submission is a job at the door.
type Submission struct {
	Job Job
	// Replay, unless zero, is the position of the letter that the job comes from. The letter is
	// removed as the job is appended. A replay is never a duplicate and ignores Bounds.PerKey.
	// Gone is judged before the bounds, and a replay that the bounds refuse keeps its letter.
	Replay Position
}

// Appended is the answer to Append.
type Appended struct {
	// Results has an element for each submission.
	Results []Result
	// Depth and Backpressure are as they stand after the batch.
	Depth        int
	Backpressure bool
}

// Result is what became of one submission.
type Result struct {
	Verdict Verdict
	// ID is the job's id. It is empty for a job that had none and was not admitted.
	ID string
	// Depth and KeyDepth count the unfinished jobs of the route, and of the job's key, just after
	// this submission. KeyDepth is zero for a job with no key.
	Depth, KeyDepth int
	// Backpressure is as it stood just after this submission.
	Backpressure bool
}

// Entry is an unfinished job in the log.
type Entry struct {
	Position Position
	// At is when it was appended, by the store's clock.
	At time.Time
	// Job always has an ID, which is the same at every read.
	Job Job
	// Direct marks a record that a producer wrote straight to the broker, which has passed no
	// admission. The store has already dropped those that repeat a known id.
	Direct bool
	// Fault, unless empty, says why the record cannot be read. Job.Body then holds its bytes.
	Fault string
	// Progress is nil for a job that has none.
	Progress *Progress
}

// Batch is a run of entries.
type Batch struct {
	Entries []Entry
	// Now is the store's clock at a moment during the call, or a little before it.
	Now time.Time
	// Woken, from a Feed, means that the board may have changed.
	Woken bool
}

// Progress is what an owner remembers about an unfinished job for its successors.
type Progress struct {
	// At is when it was written, by the store's clock. The store sets it.
	At time.Time
	// Attempts is how many attempts are spent.
	Attempts int
	// Wait is how long after At the job is left alone.
	Wait time.Duration
	// Held is how long the job had been throttled or probed, at At.
	Held time.Duration
	// Sending means that a request may be on its way to the partner.
	Sending bool
}

// Settlement finishes a job, or records its progress.
type Settlement struct {
	Position Position
	// ID and Key are those of the entry's job, and Fingerprint is its Job.Fingerprint. They are
	// needed for Delivered and DeadLettered and Cancelled, so that a store need not read the job.
	ID, Key     string
	Fingerprint uint64
	// State is the job's new state. Queued replaces its Progress and leaves it in the log.
	State    JobState
	Progress Progress
	// Status is the partner's last status code, if any.
	Status int
	// Reply, for Delivered, is the partner's packed reply, to keep with the outcome. It may be empty.
	Reply []byte
	// Letter, for DeadLettered, is stored atomically with the removal, whatever the bounds.
	// It replaces its twins.
	Letter *Letter
}

// Found is what a store remembers about an id.
type Found struct {
	State JobState
	// Position is the job's for Queued, and the letter's for DeadLettered.
	Position Position
	// Status is the partner's status code, for Delivered, and Reply its packed reply if that is still kept.
	Status int
	Reply  []byte
}

// State is a route's condition in the store.
type State struct {
	Now          time.Time
	Depth        int
	Backpressure bool
	// Letters counts the dead letters of each class, and LetterBytes is their stored size.
	Letters     map[Class]int
	LetterBytes int64
	// Owner is nil when nobody holds the lease.
	Owner *Owner
	// Board holds the notes that have not expired.
	Board []Note
}

// Note is a named value that one node leaves for others.
type Note struct {
	Name string
	// Value, when empty, deletes the note.
	Value []byte
	// TTL is how long the note lasts. Zero means until it is deleted. It is not read back.
	TTL time.Duration
	// At is when it was written, by the store's clock. The store sets it.
	At time.Time
}
