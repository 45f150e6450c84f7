// Package queue defines a job, a dead letter and the contract that every back end keeps.
//
// A store is a log. It appends under a depth bound, reads in order and by position, settles, keeps
// notes and grants a fenced lease. Priority, delay, fairness, retries, expiry and limits belong to
// the route's owner, so they work alike on every back end.
package queue

import "time"

// Job is one HTTP request for a partner.
type Job struct {
	// ID names the job, dedupes it and reaches the partner as Idempotency-Key.
	// The store makes one for a job that has none.
	ID string
	// Method is POST when empty.
	Method string
	// Path is an escaped path, with its query if any, that is joined under the route's target.
	Path     string
	Headers  []Header
	Body     []byte
	BodyKind BodyKind
	// Key is the tenant. Keys take turns, and limits may apply to each.
	Key string
	// Cost is what the job takes from limits that count cost. Zero means that it names none.
	Cost     float64
	Priority Priority
	// Delay is how long after acceptance the job may first leave.
	Delay time.Duration
	// TTL is how long after acceptance the job may still leave. Zero means the route's own.
	TTL time.Duration
}

// Header is one header line of a job. A name may repeat.
type Header struct {
	Name, Value string
}

// BodyKind says how a body was given, which decides the Content-Type of a job that sets none.
type BodyKind uint8

// The kinds of body.
const (
	BodyBytes BodyKind = iota // body_base64, or no body: no default Content-Type
	BodyText                  // a JSON string, sent as its text
	BodyJSON                  // any other JSON value, sent byte for byte
)

// Priority orders jobs: a greater one leaves first.
type Priority int8

// The priorities.
const (
	Low    Priority = -1
	Normal Priority = 0
	High   Priority = 1
)

// JobState is where a job stands.
type JobState string

// The states of a job.
const (
	Queued       JobState = "queued"
	Delivered    JobState = "delivered"
	DeadLettered JobState = "dead_lettered"
	Cancelled    JobState = "cancelled"
)
