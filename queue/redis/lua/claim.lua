-- Renews or asks for the leases of several routes.
-- KEYS: for each route its lease, meta and waiters.
-- ARGV: term, how long a waiter is believed, and for each route the claim's name, its token or '',
--       its node, and how many leases that node holds.
-- Reply, for each route: {'held', token, waiters and their loads...}, {'wait', microseconds},
--       {'lost'} or {'emptied'}.

local term, patience = tonumber(ARGV[1]), tonumber(ARGV[2])
local term_ms, ends = digits(term / 1000), digits(now + term)

local function renew(lease, meta, waiters, token)
  if redis.call('GET', lease) ~= token then
    return {redis.call('HEXISTS', meta, 'epoch') == 1 and 'lost' or 'emptied'}
  end
  redis.call('PEXPIRE', lease, term_ms)
  redis.call('HSET', meta, 'until', ends)
  local reply, all = {'held', token}, redis.call('HGETALL', waiters)
  for i = 1, #all, 2 do
    local expiry, load = struct.unpack('>dI4', all[i + 1])
    if expiry > now then
      reply[#reply + 1], reply[#reply + 2] = all[i], load
    else
      redis.call('HDEL', waiters, all[i])
    end
  end
  return reply
end

-- vacant_in returns how long a route that has no lease key must still be left alone.
local function vacant_in(meta, node)
  local server, ending, heir = unpack(redis.call('HMGET', meta, 'server', 'until', 'heir'))
  local wait = math.min(term, (tonumber(ending) or 0) - now)
  if server ~= server_name() then
    wait = math.max(wait, server and doubt(term) or term)
    redis.call('HDEL', meta, 'heir')
  elseif heir == node then
    return 0
  end
  -- Written back, so that a clock that stepped backwards costs one term at most.
  if wait > 0 then redis.call('HSET', meta, 'server', server_name(), 'until', digits(now + wait)) end
  return wait
end

local function acquire(lease, meta, waiters, name, node, load)
  local holder = redis.call('GET', lease)
  if holder and string.match(holder, '^%d+ (.*)') == name then return renew(lease, meta, waiters, holder) end
  local wait = holder and (redis.call('PTTL', lease) + 1) * 1000 or vacant_in(meta, node)
  if holder and wait > term + 1000 then redis.call('PEXPIRE', lease, term_ms) end
  if holder or wait > 0 then
    redis.call('HSET', waiters, node, struct.pack('>dI4', now + patience, tonumber(load)))
    return {'wait', wait}
  end
  local token = redis.call('HINCRBY', meta, 'epoch', 1) .. ' ' .. name
  redis.call('SET', lease, token, 'PX', term_ms)
  redis.call('HSET', meta, 'server', server_name())
  redis.call('HDEL', meta, 'heir', 'saved')
  redis.call('HDEL', waiters, node)
  return renew(lease, meta, waiters, token)
end

local reply = {}
for i = 0, #KEYS / 3 - 1 do
  local lease, meta, waiters = unpack(KEYS, 3 * i + 1, 3 * i + 3)
  local name, token, node, load = unpack(ARGV, 4 * i + 3, 4 * i + 6)
  reply[i + 1] = token ~= '' and renew(lease, meta, waiters, token) or acquire(lease, meta, waiters, name, node, load)
end
return reply
