package journal

// replyCost is added to each reply's size, for its row.
const replyCost = 48

// replies has the partner's newest replies, each at the place of its outcome. They are held whole,
// since the frames that they came in must be free to go.
type replies struct {
	table[string]
	bytes int64
}

func (rs *replies) keep(place Place, id uint64, reply []byte) {
	if len(reply) > 0 {
		rs.add(place, id, string(reply))
		rs.bytes += int64(len(reply)) + replyCost
	}
}

// forgetReplies drops the oldest replies, while they take more than maxBytes or their outcomes have gone.
func (s *State) forgetReplies(maxBytes int64) {
	for rs := &s.replies; rs.live > 0; {
		oldest := &rs.rows[rs.head]
		if rs.bytes <= maxBytes && (s.chosen.at(oldest.place) != nil || s.made.at(oldest.place) != nil) {
			break
		}
		rs.bytes -= int64(len(oldest.value)) + replyCost
		rs.remove(oldest)
	}
	s.replies.tidy()
}

func (rs *replies) of(outcome Place) []byte {
	if r := rs.at(outcome); r != nil {
		return []byte(r.value)
	}
	return nil
}
