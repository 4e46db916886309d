#!/bin/sh
# Usage: conda-package.sh GROUP NAME=VERSION
# Prints the bin directory of a conda-forge package whose program is called NAME.
# It is fetched once, into redisbus/GROUP/NAME-VERSION in the user's cache.
set -eu

name=${2%=*}
version=${2#*=}
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/redisbus/$1/$name-$version

if [ ! -x "$prefix/bin/$name" ]; then
	if ! command -v micromamba >/dev/null; then
		echo "Install micromamba, which fetches $2 from conda-forge." >&2
		exit 1
	fi
	micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "$2" >&2
fi
echo "$prefix/bin"
