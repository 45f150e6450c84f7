package embedded

import "slices"

// keepReply stores a reply under the number of its outcome, and forgets the oldest that then do not fit.
func (e *edit) keepReply(seq uint64, reply []byte) error {
	most := e.route.options.ReplyBytes
	if len(reply) == 0 || int64(len(reply)) > most {
		return nil
	}
	var gone []uint64
	if over := e.replyBytes + int64(len(reply)) - most; over > 0 {
		for old, value := range e.replies.after(0) {
			if gone, over = append(gone, old), over-int64(len(value)); over <= 0 {
				break
			}
		}
	}
	for _, old := range gone {
		if err := e.forgetReply(old); err != nil {
			return err
		}
	}
	e.replyBytes += int64(len(reply))
	return e.replies.put(seq, slices.Clone(reply))
}

func (e *edit) forgetReply(seq uint64) error {
	if e.replyBytes == 0 {
		return nil
	}
	value := e.replies.get(seq)
	if value == nil {
		return nil
	}
	e.replyBytes -= int64(len(value))
	return e.replies.delete(seq, value)
}
