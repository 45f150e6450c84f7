-- Whether this server can have lost a lease that somebody still counts on.
--
-- meta.server names the server that granted the last lease, and meta.until is when that lease
-- ends, so the lease key's absence is never taken as proof that it has run out.

local info

local function field(name)
  info = info or redis.call('INFO', 'server', 'replication', 'commandstats')
  return string.match(info, '\n' .. name .. ':([^\r]*)')
end

-- server_name changes at a restart and at a promotion. It is info.name in server.go.
local function server_name() return (field('run_id') or '') .. (field('master_replid2') or '') end

-- doubt returns for how much longer a lease from before this server's data may be in use.
local function doubt(term)
  local promoted = string.find(field('master_replid2') or '', '[^0]')
  if promoted or field('cmdstat_flushall') or field('cmdstat_flushdb') or field('cmdstat_swapdb') then
    return term
  end
  -- Uptime is a difference of whole seconds, so it began no later than the end of that second.
  local started = math.floor(tonumber(field('server_time_usec') or now) / 1e6) - (tonumber(field('uptime_in_seconds')) or 0) + 1
  return math.max(0, math.min(term, started * 1e6 + term - now))
end
