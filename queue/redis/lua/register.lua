-- Adds to the names of the routes. As a script it works at maxmemory, where a drainer must start.
-- KEYS: the set of routes.
-- ARGV: names.

return redis.call('SADD', KEYS[1], unpack(ARGV))
