# `make test` is the one test command. Plain `go test ./...` runs what needs no broker.

# Programs that Debian lacks are kept here. Valkey brings a redis-server of its own, so it comes last.
export SHAPER_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/shaper
export PATH := $(PATH):/usr/sbin:$(SHAPER_TOOLS)/valkey/bin:$(SHAPER_TOOLS)/docker-compose/bin

MODULES := $(patsubst %/go.mod,%,$(shell find . -name go.mod -not -path '*/node_modules/*' | sort))
GOTEST := go test -race -tags brokers -count=1 -timeout 25m

.PHONY: build test lint tidy tools bench dist clean

build:
	CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/...

# Two packages at a time suit two cores. The tests of whole processes run alone.
test: tools lint
	$(GOTEST) -p 2 $$(go list -tags brokers ./... | grep -v '/e2e$$')
	$(GOTEST) ./e2e
	@set -ex; for module in $(filter-out .,$(MODULES)); do (cd $$module && $(GOTEST) ./...); done

lint:
	@lint=$$(scripts/linter.sh) && set -ex && for module in $(MODULES); do \
		(cd $$module && "$$lint" run ./... && go vet -tags brokers ./...); done

# The other modules build on this one, so a change to its go.mod is a change to theirs.
tidy:
	@set -ex; for module in $(MODULES); do go mod tidy -C $$module; done

tools:
	scripts/tools.sh test

# For example: make bench ARGS='-backends redis -repeats 1 pace drain'
bench:
	scripts/tools.sh bench
	go run -C bench . $(ARGS)

dist:
	scripts/dist.sh

clean:
	rm -rf bin dist
