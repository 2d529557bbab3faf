// Package browser tests `snug ui` in Chromium, against a real API server and the real aggregator.
// Its tests have the build tag e2e.
package browser
