# "make test" needs only Go. "make check" also needs what "make tools" installs.

TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/keyberg-tools
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
# The commit of the last release, which the API may not break. None has been made.
LAST_RELEASE ?=

export PATH := $(TOOLS)/env/bin:$(PATH)
# Vault stays off PATH: the tests start it with the environment that it needs.
ifneq ($(wildcard $(TOOLS)/vault/bin/vault),)
export KEYBERG_TEST_VAULT ?= $(TOOLS)/vault/bin/vault
endif

.PHONY: build test check tools have-tools lint proto-check race cross generate bench

build: ## Build bin/keyberg
	CGO_ENABLED=0 go build -trimpath -ldflags '-X github.com/keyberg/keyberg/internal/version.stamp=$(VERSION)' -o bin/ ./cmd/...

test: ## Run the tests; those whose server is not installed are skipped
	go test ./...

check: have-tools proto-check lint cross race ## Run all that a change must pass

tools: ## Install the linters and test servers under TOOLS
	scripts/tools install '$(TOOLS)'

have-tools:
	@scripts/tools check '$(TOOLS)'

lint:
	go vet ./... && go mod tidy -diff && golangci-lint run
	cd bench && go vet ./... && go mod tidy -diff && golangci-lint run

proto-check:
	buf lint && buf format --diff --exit-code
	@out=$$(mktemp -d) && trap 'rm -rf "$$out"' EXIT && buf generate -o "$$out" && \
		diff -r -x '*.proto' "$$out/proto" proto || { echo 'the generated code is stale; run: make generate' >&2; exit 1; }
	$(if $(LAST_RELEASE),buf breaking --against '.git#ref=$(LAST_RELEASE)')

race:
	KEYBERG_TEST_SERVERS=1 go test -race -timeout 20m ./...

cross:
	CGO_ENABLED=0 GOOS=linux GOARCH=arm64 go build ./...
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build ./...

generate: ## Generate the Go code from proto/
	buf format --write && buf generate

bench: build ## Measure the daemon beside its peers
	cd bench && go run . -keyberg ../bin/keyberg $(BENCH)
