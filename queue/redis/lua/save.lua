-- Writes notes to the checkpoint, if the lease is still the caller's, and drops some expired ones.
-- KEYS: lease, meta, checkpoint, its expiries.
-- ARGV: the lease's token, the serial of this call within the lease, notes.
-- Reply: 1, or nothing if the lease has ended.

local lease, meta, checkpoint, expiries = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
if redis.call('GET', lease) ~= ARGV[1] then return {} end
if tonumber(ARGV[2]) < (tonumber(redis.call('HGET', meta, 'saved')) or 0) then
  return redis.error_reply('STALE a later call has overtaken this one')
end
redis.call('HSET', meta, 'saved', ARGV[2])

put_notes(checkpoint, 3, function(name, expiry)
  if expiry > 0 then redis.call('ZADD', expiries, digits(expiry), name) else redis.call('ZREM', expiries, name) end
end)

local expired = redis.call('ZRANGE', expiries, 0, digits(now), 'BYSCORE', 'LIMIT', 0, #ARGV + 100)
if #expired > 0 then
  redis.call('HDEL', checkpoint, unpack(expired))
  redis.call('ZREM', expiries, unpack(expired))
end
return 1
