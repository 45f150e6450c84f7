-- Ends a claim, whether it holds the lease or waits for it.
-- KEYS: lease, meta, waiters, and the key whose change tells waiters to ask again.
-- ARGV: the claim's name, its node, the node that gets the first chance or '', and for how long.

local lease, meta, waiters, freed = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local holder = redis.call('GET', lease)
if not holder or string.match(holder, '^%d+ (.*)') ~= ARGV[1] then
  return redis.call('HDEL', waiters, ARGV[2])
end
redis.call('UNLINK', lease)
if ARGV[3] ~= '' and redis.call('HEXISTS', waiters, ARGV[3]) == 1 then
  redis.call('HSET', meta, 'heir', ARGV[3], 'until', digits(now + tonumber(ARGV[4])))
else
  redis.call('HSET', meta, 'until', 0)
end
redis.call('SET', freed, 1, 'PX', 60000)
return 0
