// Package browser tests the dashboard in headless Chromium, against real shaper processes. It is a
// module of its own, so that the product does not depend on chromedp. Run it with -tags brokers.
package browser
