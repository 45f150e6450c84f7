#!/bin/sh
# Posts bursts of jobs until it is stopped, so that the demo's graphs move.
# Usage: feed.sh SHAPER_URL PARTNER_URL
set -u
shaper=$1 partner=$2

# post ROUTE COUNT JOB
post() {
	yes "$3" | head -n "$2" |
		curl -sS -o /dev/null -H 'Content-Type: application/x-ndjson' --data-binary @- "$shaper/v1/routes/$1/jobs"
}

while :; do
	# The partner keeps every arrival until it is told to forget them.
	curl -sS -o /dev/null "$partner/_partner/reset"
	# One burst overflows the queue, and another only turns backpressure on.
	for burst in 1100 300 900 500; do
		post crm 1 '{"path": "/contacts?status=422"}'
		post crm "$burst" '{"path": "/contacts", "body": {"name": "Ada"}}'
		post stores 90 '{"path": "/orders", "key": "megastore"}'
		for store in birch cedar elm hazel; do
			post stores 15 "{\"path\": \"/orders\", \"key\": \"$store\"}"
		done
		sleep 20
	done
done
