-- Reads a route's condition, keeping its backpressure bit and dropping expired notes.
-- ARGV: on, off, the classes of letter.
-- Reply: the time, depth, backpressure, lease, board, the letters' bytes, their counts.

local depth, was = redis.call('XLEN', jobs), redis.call('HGET', meta, 'pressed') == '1'
local pressure = pressed(was, depth, tonumber(ARGV[1]), tonumber(ARGV[2]))
if pressure ~= was then redis.call('HSET', meta, 'pressed', pressure and 1 or 0) end

local notes = redis.call('HGETALL', board)
for i = 1, #notes, 2 do
  local _, expiry = struct.unpack('>dd', notes[i + 1])
  if expiry > 0 and expiry <= now then redis.call('HDEL', board, notes[i]) end
end

count_letters()
local counts = redis.call('HMGET', letter_facts, 'bytes', unpack(ARGV, 3))
for i = 1, #counts do counts[i] = tonumber(counts[i]) or 0 end
local size = table.remove(counts, 1)
return {now, depth, pressure and 1 or 0, redis.call('GET', lease) or '', notes, size, counts}
