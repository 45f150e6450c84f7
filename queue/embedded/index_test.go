package embedded

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestIndexAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	tags := []tag{1, 2, 1<<tagBits - 2, 1<<tagBits - 1} // runs that wrap around the table's ends
	for range 2000 {
		tags = append(tags, tag(1+random.IntN(1<<tagBits-1)))
	}
	var x index
	model := map[tag][]uint64{}
	seq := uint64(seqMask - 5000) // the numbers outgrow the bits that a slot keeps
	for step := range 100_000 {
		name := tags[random.IntN(len(tags))]
		seqs := model[name]
		if growing := step < 30_000; growing && random.IntN(4) > 0 || random.IntN(20) == 0 {
			seq++
			x.add(name, seq)
			model[name] = slices.Insert(seqs, 0, seq)
		} else if len(seqs) > 0 {
			i := random.IntN(len(seqs))
			x.remove(name, seqs[i])
			model[name] = slices.Delete(seqs, i, i+1)
		} else {
			x.remove(name, seq)
		}
		if got := x.find(nil, name, seq); !slices.Equal(got, model[name]) {
			t.Fatalf("step %d: found %v, want %v", step, got, model[name])
		}
	}
	if len(x.slots) > 64*minSlots+8*x.used {
		t.Errorf("%d entries keep %d slots", x.used, len(x.slots))
	}
}

func TestIndexKeepsTheNewestOfOneName(t *testing.T) {
	var x index
	for seq := range uint64(1000) {
		x.add(tagOf("id"), seq+1)
	}
	if got := x.find(nil, tagOfBytes([]byte("id")), 1000); len(got) != maxAlike || got[0] != 1000 || got[maxAlike-1] != 1001-maxAlike {
		t.Fatalf("found %v", got)
	}
}
