VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
IMAGE ?= shardgen:$(VERSION)
FUZZTIME ?= 30s

# One set of build flags, so that every target shares one build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(GOFLAGS) -trimpath

TESTING := ./generator/internal/testing
RELEASE := go run ./cmd/internal/release -version $(VERSION)
# By default Go may spend a minute, and so the whole run, on shrinking one input.
FUZZ := -run '^$$' -fuzztime $(FUZZTIME) -fuzzminimizetime 10x

.PHONY: build test lint generate demo e2e sweep fuzz bench image push dist help

build: ## Build bin/shardgen
	go build -ldflags '-X main.version=$(VERSION)' -o bin/shardgen ./cmd/shardgen

# The slowest package is named first, so that the rest run beside it. Many tests only wait, so three run at once.
# GOGC trades memory for CPU, in the API servers too.
test: ## Run the tests, on a real API server where they need one
	assets=$$(.ci/tools control-plane) && KUBEBUILDER_ASSETS=$$assets GOGC=300 go test -count=1 -timeout 20m -p 3 -parallel 3 ./generator/reconcile ./...

lint: ## Run go vet and golangci-lint
	go vet -tags e2e ./...
	bin=$$(.ci/tools golangci-lint) && "$$bin/golangci-lint" run

generate: ## Rewrite the JSON Schema from the Go types
	go test ./generator/policy -run TestTheSchemaIsCurrent -update

demo: build ## Show the main job on a throwaway control plane
	go run $(TESTING)/demo bin/shardgen

e2e: ## Run the image and the shipped manifests on a real node
	$(TESTING)/e2e/run -run '$(RUN)'

sweep: ## Simulate a million histories, and inject every fault at every request that it can meet
	go test -count=1 -timeout 2h $(TESTING)/simulation -histories 1000000
	go test -count=1 -timeout 6h ./generator/reconcile -run TestSweep -v -sweep.sample 0

fuzz: ## Fuzz the policy, bundle and flag parsers
	go test ./generator/policy -fuzz FuzzRead $(FUZZ)
	go test ./generator/bundle -fuzz FuzzRead $(FUZZ)
	go test ./generator/flux -fuzz FuzzArgs $(FUZZ)

bench: ## Measure speed and memory beside their baselines
	go test -timeout 1h $(TESTING)/process -run '^$$' -bench . -benchtime 1x
ifdef E2E_CONTROLLERS
	$(TESTING)/e2e/run -run 'TestFloods|TestBesideOne'
endif

image: ## Write dist/image.tar as IMAGE
	$(RELEASE) -image $(IMAGE) image

push: ## Publish IMAGE for amd64 and arm64
	$(RELEASE) -image $(IMAGE) push

dist: ## Write the release archives and their checksums to dist/
	$(RELEASE) archives

help:
	@sed -n 's/^\([a-z0-9]*\):.*## /\1\t/p' Makefile
