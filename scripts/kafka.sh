#!/bin/sh
# Fetches Apache Kafka's broker from Maven into the user's cache, and prints the directory of jars.
# The tests start their brokers from there. SHAPER_KAFKA_LIBS names another directory.
set -eu

version=4.4.0
case $(uname) in
Darwin) cache=$HOME/Library/Caches ;;
*) cache=${XDG_CACHE_HOME:-$HOME/.cache} ;;
esac
libs=${SHAPER_KAFKA_LIBS:-$cache/shaper/kafka-$version}

if [ ! -d "$libs" ]; then
	mkdir -p "$(dirname "$libs")"
	work=$(mktemp -d "$libs.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	cat >"$work/pom.xml" <<POM
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>shaper</groupId>
  <artifactId>test-broker</artifactId>
  <version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>$version</version></dependency>
    <!-- Without a binding the broker logs nothing, not even why it failed. -->
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
POM
	mvn --batch-mode --quiet --file "$work/pom.xml" dependency:copy-dependencies \
		-DincludeScope=runtime -DoutputDirectory="$work/libs" >&2
	# The directory appears whole or not at all, so a fetch that was cut short is done again.
	[ -d "$libs" ] || mv "$work/libs" "$libs"
fi
echo "$libs"
