-- What is known about ids.
--
-- ids maps the id of an unfinished job to "<fingerprint><position>;", once for each such job.
-- A packed entry whose id the store made is not in it: the id names its position and its nonce.
-- An outcome is <time><fingerprint><status><state>, and its order list holds <time><id>.

local function index(id, fingerprint, position)
  redis.call('HSET', ids, id, (redis.call('HGET', ids, id) or '') .. fingerprint .. position .. ';')
end

local function indexed(id)
  local list, at = redis.call('HGET', ids, id) or '', 1
  return function()
    if at > #list then return nil end
    local start, stop = at, string.find(list, ';', at + 8, true)
    at = stop + 1
    return string.sub(list, start + 8, stop - 1), string.sub(list, start, start + 7)
  end
end

local function unindex(id, gone)
  local kept, found = '', false
  for position, fingerprint in indexed(id) do
    if position == gone then found = true else kept = kept .. fingerprint .. position .. ';' end
  end
  if not found then return end
  if kept == '' then redis.call('HDEL', ids, id) else redis.call('HSET', ids, id, kept) end
end

-- queued returns the position and fingerprint of an unfinished job.
-- origin is <nonce><position> for an id of the store's form, and otherwise empty.
local function queued(id, origin)
  if origin ~= '' then
    local entry = entry_at(jobs, string.sub(origin, 9))
    if entry and entry[2][1] == 'packed' and string.sub(entry[2][2], 1, 8) == string.sub(origin, 1, 8) then
      return entry[1], string.sub(entry[2][2], 9, 16)
    end
  end
  for position, fingerprint in indexed(id) do
    -- Somebody may have trimmed the stream by hand.
    if entry_at(jobs, position) then return position, fingerprint end
  end
end

-- outcome returns the state, time, fingerprint and status of a job that finished within window.
local function outcome(id, origin, window)
  local value = redis.call('HGET', (origin == '' and chosen or made).outcomes, id)
  if not value then return nil end
  local at, fingerprint, status, rest = struct.unpack('>dc8H', value)
  if at + window > now then return string.sub(value, rest), at, fingerprint, status end
end

-- known returns the fingerprint of a queued or delivered job, and the position of a queued one.
local function known(id, origin, window)
  local position, fingerprint = queued(id, origin)
  if position then return fingerprint, position end
  local state, _, delivered = outcome(id, origin, window)
  if state == 'delivered' then return delivered end
end

-- forget drops up to budget of the oldest outcomes: those past the window, and those over keep.
-- It returns how many it passed, and the time of the oldest that is left.
local function forget(kind, window, keep, budget)
  local over = redis.call('HLEN', kind.outcomes) - keep
  -- An id that finished twice is in the list twice, so the list needs a bound of its own.
  local long = redis.call('LLEN', kind.order) - 2 * keep
  local function oldest()
    local first = redis.call('LINDEX', kind.order, 0)
    return first and (struct.unpack('>d', first))
  end
  local first = oldest()
  if not first or over <= 0 and long <= 0 and first + window > now then return 0, first end

  local head, names, doomed, passed = redis.call('LRANGE', kind.order, 0, budget - 1), {}, {}, 0
  for i, item in ipairs(head) do names[i] = string.sub(item, 9) end
  local values = redis.call('HMGET', kind.outcomes, unpack(names))
  for i, item in ipairs(head) do
    local at = struct.unpack('>d', item)
    if #doomed >= over and passed >= long and at + window > now then break end
    passed = i
    if values[i] and struct.unpack('>d', values[i]) == at then doomed[#doomed + 1] = names[i] end
  end
  if #doomed > 0 then redis.call('HDEL', kind.outcomes, unpack(doomed)) end
  redis.call('LTRIM', kind.order, passed, -1)
  return passed, oldest()
end
