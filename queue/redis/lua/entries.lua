-- Reading streams, with a bound on the bytes of one reply.

local most_bytes = 2 * 1024 * 1024
local bytes = 0

-- put adds an entry to reply as its position, a field's name and that field's value. An entry
-- with none of the fields that are looked for is given whole, so that its letter loses nothing.
local function put(reply, entry, own, other)
  local fields, name, value = entry[2], '', nil
  for i = 1, #fields, 2 do
    if fields[i] == own or fields[i] == other then
      if value then
        name, value = '', nil
        break
      end
      name, value = fields[i], fields[i + 1]
    end
  end
  value = value or table.concat(fields, '\n')
  local n = #reply
  reply[n + 1], reply[n + 2], reply[n + 3] = entry[1], name, value
  bytes = bytes + #value
end

-- range takes small steps, because the size of an entry is not known until it has been read.
local function range(stream, after, limit, own, other)
  local reply, step = {}, 4
  while limit > 0 and bytes < most_bytes do
    local count, before = math.min(limit, step), bytes
    local entries = redis.call('XRANGE', stream, '(' .. after, '+', 'COUNT', count)
    for _, entry in ipairs(entries) do put(reply, entry, own, other) end
    if #entries < count then break end
    after, limit = entries[count][1], limit - count
    step = (bytes - before) / count < 16384 and 24 or 4
  end
  return reply
end

-- progress_of returns the progress of each job in reply, or nothing where no job has any.
local function progress_of(reply)
  if #reply == 0 or redis.call('EXISTS', progress) == 0 then return {} end
  local positions = {}
  for i = 1, #reply, 3 do positions[#positions + 1] = reply[i] end
  return redis.call('HMGET', progress, unpack(positions))
end
