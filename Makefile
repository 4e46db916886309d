# Tests mostly wait for servers, so they run wider than the machine has cores.
PACKAGES  ?= ./...
TESTFLAGS ?= -p 4 -parallel 8 -timeout 10m

# conda-forge packages, as NAME=VERSION.
MATRIX ?= redis-server=6.2.6 redis-server=7.0.12 redis-server=8.8.0 valkey-server=9.1.0

MODULES := . $(patsubst %/go.mod,%,$(wildcard bench/go.mod))

# At least 1,050,000 jobs and 210 faults over the three deployments.
CHAOSFLAGS ?= -seed 1 -jobs 350000 -faults 70 -pause 100ms

.PHONY: test test-matrix chaos bench lint

# Every test, with the race detector and a real server. None may skip for want of one.
test:
	@server=$$(scripts/redis-server.sh) && "$$server" --version && \
	REDIS_SERVER="$$server" REDISBUS_REQUIRE_REDIS=1 go test -race -count=1 $(TESTFLAGS) $(PACKAGES)

# The same on each supported server. A failure does not stop the others.
test-matrix:
	@failed=; for package in $(MATRIX); do \
		bin=$$(scripts/conda-package.sh servers $$package) && \
		REDIS_SERVER="$$bin/$${package%=*}" $(MAKE) --no-print-directory test || failed="$$failed $$package"; \
	done; \
	[ -z "$$failed" ] || { echo "failed on:$$failed" >&2; exit 1; }

chaos:
	@REDIS_SERVER=$$(scripts/redis-server.sh) REDISBUS_REQUIRE_REDIS=1 \
	go test -count=1 -v -parallel 4 -timeout 45m ./internal/chaos $(CHAOSFLAGS)

# BENCHFLAGS=-h lists the flags.
bench:
	@REDIS_SERVER=$$(scripts/redis-server.sh) go run -C bench . $(BENCHFLAGS)

lint:
	@lint=$$(scripts/golangci-lint.sh) && for module in $(MODULES); do \
		echo "lint $$module" && (cd $$module && go vet ./... && "$$lint" run ./...) || exit 1; \
	done
