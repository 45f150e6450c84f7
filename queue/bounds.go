package queue

// Bounds are the depths at which a route pushes back.
type Bounds struct {
	// Max is the depth at which jobs overflow.
	Max int
	// PerKey is the same for the jobs of one key. Zero means no bound.
	PerKey int
	// Backpressure comes on when the depth reaches On, and goes off when it is below Off.
	// An On of zero means never.
	On, Off int
	// Shed refuses jobs below priority High while backpressure is on.
	Shed bool
}

// Verdict is a store's answer to one submission.
type Verdict uint8

// The verdicts. A known id is judged before the bounds.
const (
	Admitted  Verdict = iota
	Duplicate         // the id is queued or delivered, with the same fingerprint
	Conflict          // the id is queued or delivered, with another fingerprint
	Full              // the route is at Bounds.Max
	KeyFull           // the key is at Bounds.PerKey
	Shed              // backpressure is on, under Bounds.Shed
	Gone              // the letter to replay is no longer there
)

// Pressed reports whether backpressure is on at a depth, given whether it was on before.
// A store keeps that one bit, and passes it through here at every look and after each job admitted.
func (b Bounds) Pressed(was bool, depth int) bool {
	return b.On > 0 && (depth >= b.On || was && depth >= b.Off && depth > 0)
}

// Judge rules on a submission whose id is not known, at the depths that it finds.
func (b Bounds) Judge(s *Submission, depth, keyDepth int, pressed bool) Verdict {
	switch {
	case depth >= b.Max:
		return Full
	case b.Shed && pressed && s.Job.Priority < High:
		return Shed
	case b.PerKey > 0 && keyDepth >= b.PerKey && s.Replay.IsZero():
		return KeyFull
	}
	return Admitted
}
