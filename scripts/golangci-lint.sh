#!/bin/sh
# Prints the path of the pinned golangci-lint. It comes ready-built from
# conda-forge if micromamba can get it, and is otherwise compiled, which takes minutes.
set -eu

version=2.12.2

if command -v micromamba >/dev/null && bin=$("$(dirname "$0")/conda-package.sh" tools "golangci-lint=$version"); then
	echo "$bin/golangci-lint"
	exit
fi

bin=${XDG_CACHE_HOME:-$HOME/.cache}/redisbus/tools/golangci-lint-$version-source
if [ ! -x "$bin/golangci-lint" ]; then
	GOBIN=$bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version" >&2
fi
echo "$bin/golangci-lint"
