#!/bin/sh
# Prints the path of the pinned golangci-lint, and builds it unless that version is on PATH.
# Run it through make.
set -eu

version=2.15.0
built=$SHAPER_TOOLS/golangci-lint-$version

if [ "$(golangci-lint version --short 2>/dev/null)" = $version ]; then
	command -v golangci-lint
	exit
fi
[ -x "$built/golangci-lint" ] ||
	GOBIN=$built go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version >&2
echo "$built/golangci-lint"
