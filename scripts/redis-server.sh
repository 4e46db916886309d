#!/bin/sh
# Prints the path of a server for the tests: $REDIS_SERVER, or redis-server or
# valkey-server from PATH. With none, it installs the system's Redis package.
set -eu

find_server() {
	command -v redis-server || command -v valkey-server
}

as_root() {
	if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

has() {
	command -v "$1" >/dev/null
}

install_server() {
	echo "No redis-server or valkey-server on PATH: installing the system's package."
	if has apt-get; then
		as_root "$(dirname "$0")/apt-install.sh" redis-server
	elif has brew; then
		brew install redis
	elif has dnf; then
		as_root dnf install -y redis
	elif has apk; then
		as_root apk add redis
	elif has pacman; then
		as_root pacman -S --noconfirm valkey
	else
		echo "No known package manager. Install Redis or Valkey, or set REDIS_SERVER."
		return 1
	fi
}

if [ -n "${REDIS_SERVER:-}" ]; then
	echo "$REDIS_SERVER"
elif ! find_server; then
	install_server >&2
	find_server
fi
