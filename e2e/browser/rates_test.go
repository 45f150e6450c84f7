//go:build brokers

package browser

import (
	_ "embed"
	"fmt"
	"testing"
)

//go:embed testdata/deployment.js
var simulate string

func TestRatesFromLateAndUnevenCounts(t *testing.T) {
	// stretch is the least and the most that the seconds from one up to another may show.
	type stretch struct {
		from, to  int
		low, high float64
	}
	const unknown = -1
	cases := []struct {
		name, owners string
		cap          float64
		outage       [2]int
		want         []stretch
	}{
		{name: "a full line is flat", cap: 100, owners: "{from: 0, to: 200, rate: 99.5}", want: []stretch{{2, 120, 99.49, 99.51}}},
		{name: "so is a fast one", cap: 20000, owners: "{from: 0, to: 200, rate: 19900}", want: []stretch{{2, 120, 19899, 19901}}},
		{name: "and a slow one", cap: 7.0 / 60, owners: "{from: 0, to: 200, rate: 6.965 / 60}", want: []stretch{{2, 120, 6.9 / 60, 7.0001 / 60}}},
		{name: "a broken cap shows", cap: 100, owners: "{from: 0, to: 200, rate: 103}", want: []stretch{{2, 120, 102.9, 103.1}}},
		{
			name: "a burst is not spread over the silence", cap: 100, owners: "{from: 60, to: 70, rate: 99.5}",
			want: []stretch{{0, 59, 0, 0}, {61, 69, 99.49, 99.51}, {71, 120, 0, 0}},
		},
		{
			name: "a takeover makes no spike", cap: 100, owners: "{from: 0, to: 40, rate: 99.5}, {from: 40, to: 80, rate: 99.5}, {from: 85, to: 200, rate: 99.5}",
			want: []stretch{{2, 79, 85, 100}, {81, 84, 0, 0}, {84, 120, 0, 100}, {86, 120, 99.49, 99.51}},
		},
		{
			name: "an outage leaves a gap, and no spike", cap: 100, owners: "{from: 0, to: 200, rate: 99.5}", outage: [2]int{50, 60},
			want: []stretch{{2, 47, 99.49, 99.51}, {47, 63, unknown, 100}, {51, 59, unknown, unknown}, {63, 120, 99.49, 99.51}},
		},
	}
	b := open(t, serve(t, startPartner(t), "rate: 1/s"), "")
	for _, c := range cases {
		sent := eval[[]float64](b, fmt.Sprintf("(%s)({cap: %v, owners: [%s], seconds: 120, outage: [%d, %d]})", simulate, c.cap, c.owners, c.outage[0], c.outage[1]))
		if len(sent) != 120 {
			t.Fatalf("%s: %d seconds of 120", c.name, len(sent))
		}
		for _, want := range c.want {
			for second := want.from; second < want.to; second++ {
				if sent[second] < want.low || sent[second] > want.high {
					t.Errorf("%s: second %d shows %.4f, not %.4f to %.4f", c.name, second, sent[second], want.low, want.high)
				}
			}
		}
	}
}

func TestRefusalsPostedAfterAnOutageMakeNoSpike(t *testing.T) {
	b := open(t, serve(t, startPartner(t), "rate: 1/s"), "")
	// A node refuses 50 jobs a second, and cannot post from the 10th second to the 73rd.
	most := eval[float64](b, `import("./assets/history.js").then(({History}) => {
		const history = new History();
		for (let now = 1; now < 90; now++) {
			const posted = now > 10 && now < 73 ? 10 : now;
			const meter = {id: "a", age_ms: 1000 * (now - posted), clock_ms: 1000 * posted, refused: 50 * posted,
				accepted: 0, sent: 0, last_sent_ms: 0, run_start_ms: 0, sent_before_run: 0};
			if (now > 10 && now < 70) history.miss();
			else history.add(1000 * now, {depth: 0, rate_per_second: 1, meters: [meter]});
		}
		return Math.max(...history.points(90, 1000).map(point => point.refused));
	})`)
	if most != 50 {
		t.Errorf("the chart peaks at %v refusals a second, not 50", most)
	}
}
