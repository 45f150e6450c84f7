# yaml-language-server: $schema=shaper.schema.json
# One route, named `default`, on the embedded store in ./shaper-data.
target: http://127.0.0.1:9000
rate: 100/s
