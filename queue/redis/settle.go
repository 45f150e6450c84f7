package redis

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

func (s *store) Settle(ctx context.Context, batch []queue.Settlement) error {
	for i := range batch {
		if batch[i].State == queue.DeadLettered && batch[i].Letter == nil {
			return fmt.Errorf("settling the job at %v: it has no letter", batch[i].Position)
		}
	}
	for len(batch) > 0 {
		var letters letterLoad
		var detail []byte
		p := make(plan, 0, 96*min(len(batch), chunkItems))
		for count := 0; len(batch) > 0 && count < chunkItems && letters.size+len(p) < chunkBytes; count++ {
			one := &batch[0]
			if one.State == queue.Queued {
				detail, _ = one.Progress.AppendBinary(detail[:0])
			} else {
				detail = binary.BigEndian.AppendUint16(plan(detail[:0]).fingerprint(one.Fingerprint), uint16(one.Status))
			}
			p = p.texts(string(one.State), one.Position.String(), one.ID, one.Key).flag(originOf(one.ID) != "").texts(string(detail), string(one.Reply))
			if one.State == queue.DeadLettered {
				p = letters.add(p, one.Letter)
			}
			batch = batch[1:]
		}
		_, err := s.once(ctx, settleScript, append([]any{s.window(), s.options.DedupeMaxIDs, s.options.ReplyBytes, []byte(p)}, letters.texts...)...)
		s.sweepBy(time.Now().Add(s.options.DedupeWindow))
		if err != nil {
			return err
		}
	}
	return nil
}
