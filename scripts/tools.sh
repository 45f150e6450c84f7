#!/bin/sh
# Installs the programs that `make test` or `make bench` lacks. Run it through make.
# Usage: tools.sh test|bench
set -eu

# Each entry is a program and the Debian package that has it.
needs="redis-server:redis-server java:default-jdk-headless mvn:maven"
case $1 in
test) needs="$needs redis-cli:redis-tools kcat:kcat chromium:chromium prometheus:prometheus promtool:promtool cc:build-essential curl:curl git:git shasum:perl pgrep:procps systemd-analyze:systemd" ;;
bench) needs="$needs nginx:nginx-light node:nodejs npm:npm" ;;
esac

has() { command -v "$1" >/dev/null; }
fail() {
	echo "tools.sh: $*" >&2
	exit 1
}
apt_get() {
	sudo=
	[ "$(id -u)" = 0 ] || sudo=sudo
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes -o DPkg::Lock::Timeout=300 "$@"
}

# Valkey's directory is left out of the search: its redis-server is not Redis.
programs= packages=
for need in $needs; do
	case $(command -v "${need%:*}" || true) in
	"" | "$SHAPER_TOOLS"/valkey/*) programs="$programs ${need%:*}" packages="$packages ${need#*:}" ;;
	esac
done

if [ -n "$programs" ]; then
	has apt-get || fail "install these programs, put them on PATH and try again:$programs"
	echo "Installing from Debian:$packages"
	apt_get update
	# Up to Debian 12, promtool is a part of the prometheus package.
	apt-cache show promtool 2>/dev/null | grep -q . || packages=$(echo "$packages" | sed 's/promtool/prometheus/')
	# shellcheck disable=SC2086 # a list of words
	apt_get install --no-install-recommends $packages
fi

# from_conda PROGRAM DIRECTORY
from_conda() {
	! has "$1" || return 0
	has micromamba || fail "install $1, or micromamba so that it can be fetched from conda-forge"
	micromamba create --yes --quiet --prefix "$SHAPER_TOOLS/$2" --override-channels --channel conda-forge "$1"
}
if [ "$1" = test ]; then
	from_conda valkey-server valkey
	# Debian 12 has only the old Compose, which cannot read the file.
	from_conda docker-compose docker-compose
fi

"$(dirname "$0")/kafka.sh" >/dev/null
