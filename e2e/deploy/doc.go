// Package deploy tests the files in deploy/, docker-compose.yml and the Dockerfile. Each is read by
// its own parser, and what it would start is then run as plain processes on loopback.
//
// It is a module of its own, so that those parsers stay out of the product's go.mod.
package deploy
