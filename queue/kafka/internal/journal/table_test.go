package journal

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTableAgreesWithAList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var rows table[int]
	var list []row[int]
	for step := range 60_000 {
		// It grows, shrinks to nothing and grows again. Ids repeat, and share their low bits.
		id := 1 + random.Uint64N(3000)*4
		if growing := step/20_000 != 1; len(list) == 0 || random.IntN(10) < 6 == growing {
			list = append(list, row[int]{Place(step + 1), id, step})
			rows.add(Place(step+1), id, step)
		} else {
			i := random.IntN(len(list))
			place := list[i].place
			if *rows.at(place) != list[i] {
				t.Fatalf("step %d: the row at %d is %v, not %v", step, place, *rows.at(place), list[i])
			}
			rows.remove(rows.at(place))
			if list = slices.Delete(list, i, i+1); rows.at(place) != nil {
				t.Fatalf("step %d: a removed row is found", step)
			}
			rows.tidy()
		}
		if step%50 != 0 {
			continue
		}
		var all, found []row[int]
		for r := range rows.after(0) {
			all = append(all, *r)
		}
		for r := range rows.with(id) {
			found = append(found, *r)
		}
		slices.SortFunc(found, func(a, b row[int]) int { return a.value - b.value })
		want := slices.DeleteFunc(slices.Clone(list), func(r row[int]) bool { return r.id != id })
		if !slices.Equal(all, list) || !slices.Equal(found, want) || len(rows.rows) > 2*len(list)+1025 {
			t.Fatalf("step %d: %d rows in %d, not %d; id %d has %v, not %v", step, len(all), len(rows.rows), len(list), id, found, want)
		}
	}
}
