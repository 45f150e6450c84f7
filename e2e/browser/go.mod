module github.com/egressshaper/egress-shaper/e2e/browser

go 1.26.8

replace github.com/egressshaper/egress-shaper => ../..

require (
	github.com/chromedp/cdproto v0.160.1
	github.com/chromedp/chromedp v0.24.0
	github.com/egressshaper/egress-shaper v0.0.0
)

require github.com/go-json-experiment/json v1.27.2 // indirect
