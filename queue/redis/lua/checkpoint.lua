-- Reads a page of the checkpoint, if the lease is still the caller's.
-- KEYS: lease, checkpoint.
-- ARGV: the lease's token, cursor, count.
-- Reply: the time, the next cursor and the notes; or nothing if the lease has ended.

if redis.call('GET', KEYS[1]) ~= ARGV[1] then return {} end
local page = redis.call('HSCAN', KEYS[2], ARGV[2], 'COUNT', ARGV[3])
return {now, page[1], page[2]}
