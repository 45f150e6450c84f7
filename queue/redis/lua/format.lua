-- Marks a store with the version of its format, unless it has a mark.
-- KEYS: the mark.
-- ARGV: a version, and a name for this life of the store.
-- Reply: the version and the name that it has.

if redis.call('EXISTS', KEYS[1]) == 0 then redis.call('HSET', KEYS[1], 'version', ARGV[1], 'life', ARGV[2]) end
return redis.call('HMGET', KEYS[1], 'version', 'life')
