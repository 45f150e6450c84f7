-- Records a route that is new to this store, so that its absence later means a loss.
-- KEYS: meta, and the streams of jobs and letters.
-- ARGV: term.

redis.call('XLEN', KEYS[2]) -- fails for a key of another type
redis.call('XLEN', KEYS[3])
if redis.call('HEXISTS', KEYS[1], 'server') == 0 then
  redis.call('HSET', KEYS[1], 'server', server_name(), 'until', digits(now + doubt(tonumber(ARGV[1]))))
end
return 0
