//go:build linux

package main

import "testing"

func TestTable(t *testing.T) {
	columns := []column{{title: "Fullest", format: "%.0f", worst: true}, {title: "Speed", format: "%.0f", best: highest}}
	got := render(columns, []row{
		{"redis", combine(columns, [][]float64{{100, 900}, {101, 300}, {99, 100}})},
		{"kafka", nil},
		{"asynq", []float64{none, 50}},
		{"bullmq", combine(columns, [][]float64{{160, 90}, {150, 110}})},
		{"floor", []float64{100, 1000}},
	})
	const want = `| | Fullest | Speed |
| --- | ---: | ---: |
| shaper, redis | 101 | 300 (3.00× bullmq) |
| shaper, kafka | failed | failed |
| asynq | | 50 |
| bullmq | 160 | 100 |
| floor | 100 | 1000 |
`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
