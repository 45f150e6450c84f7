#!/bin/sh
# Builds an archive for each system into dist/, with their checksums.
# VERSION and PLATFORMS (such as "linux/amd64 darwin/arm64") override the defaults.
set -eu
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always --dirty)}
platforms=${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64}
ldflags="-s -w -X $(go list -m)/internal/cli.Version=$version"

rm -rf dist
mkdir -p dist/completions
for pair in bash:shaper.bash zsh:_shaper fish:shaper.fish powershell:shaper.ps1; do
	CGO_ENABLED=0 go run -trimpath ./cmd/shaper completion "${pair%:*}" >"dist/completions/${pair#*:}"
done

for platform in $platforms; do
	os=${platform%/*} arch=${platform#*/}
	name=shaper_${version}_${os}_$arch
	mkdir -p "dist/$name"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags "$ldflags" -o "dist/$name/" ./cmd/...
	for extra in README.md CHANGELOG.md LICENSE configs deploy docs; do
		[ ! -e $extra ] || cp -R $extra "dist/$name"
	done
	cp -R dist/completions "dist/$name"
	if [ "$os" = windows ]; then
		(cd dist && zip -qr "$name.zip" "$name")
	else
		tar -czf "dist/$name.tar.gz" -C dist "$name"
	fi
	rm -r "dist/$name"
done
rm -r dist/completions
cd dist
shasum -a 256 shaper_* >SHA256SUMS
cat SHA256SUMS
