package redis

import (
	"context"
	"slices"
	"time"

	"github.com/egressshaper/egress-shaper/queue"
)

// letterLoad is the JSON of the letters in one call.
type letterLoad struct {
	texts []any
	size  int
}

// add takes a letter, and appends to p what the indexes need to know of it.
func (load *letterLoad) add(p plan, letter *queue.Letter) plan {
	undated := *letter
	undated.At = time.Time{} // its position in the stream dates it
	text := undated.AppendJSON(nil)
	load.texts, load.size = append(load.texts, text), load.size+len(text)
	return p.texts(string(letter.Class), letter.Job.ID).fingerprint(letter.Job.Fingerprint()).twins(letter.Twins())
}

// letterChunk is smaller than chunkItems because a letter costs Redis about ten commands.
const letterChunk = 100

func (s *store) AddLetters(ctx context.Context, letters []queue.Letter, bounds queue.LetterBounds) ([]string, error) {
	ids := make([]string, 0, len(letters))
	for len(letters) > 0 {
		var load letterLoad
		var p plan
		for ; len(letters) > 0 && len(load.texts) < letterChunk && load.size < chunkBytes; letters = letters[1:] {
			p = load.add(p, &letters[0])
		}
		r, err := s.once(ctx, addLettersScript, append([]any{bounds.MaxEntries, bounds.MaxBytes, []byte(p)}, load.texts...)...)
		if err != nil {
			return nil, err
		}
		for i := range load.texts {
			ids = append(ids, r.text(i))
		}
	}
	return ids, nil
}

func (s *store) Letters(ctx context.Context, after queue.Position, limit int) (queue.LetterPage, error) {
	r, err := s.run(ctx, listLettersScript, after.String(), min(limit, readItems))
	if err != nil {
		return queue.LetterPage{}, err
	}
	page := queue.LetterPage{Now: r.time(0)}
	for _, raw := range rawEntries(r.list(1)) {
		letter, err := queue.ParseLetter([]byte(raw.value))
		if err != nil {
			letter = queue.DamagedLetter(s.options.Route, s.foreignID(raw), []byte(raw.value), err)
		}
		letter.Position, letter.At = raw.place(page.Now)
		page.Letters = append(page.Letters, letter)
	}
	return page, nil
}

func (s *store) RemoveLetters(ctx context.Context, positions []queue.Position) (int, error) {
	removed := 0
	for chunk := range slices.Chunk(positions, letterChunk) {
		r, err := s.once(ctx, removeLettersScript, positionArgs(chunk)...)
		if err != nil {
			return removed, err
		}
		removed += r.number(0)
	}
	return removed, nil
}
