#!/bin/sh
# Usage: apt-install.sh PACKAGE...
# Installs those of the Debian packages that are missing. Needs root if any is.
set -eu

for package; do
	shift
	[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || set -- "$@" "$package"
done
[ $# -gt 0 ] || exit 0

export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -qq --no-install-recommends "$@"
