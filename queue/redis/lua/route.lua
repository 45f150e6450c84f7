-- The start of every script that works on one route.
-- KEYS are those of routeKeys.all in keys.go, and last a receipt where the script uses once.

local jobs, meta, lease, wake, board = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local ids, key_depths, progress = KEYS[6], KEYS[7], KEYS[8]
local chosen, made = {outcomes = KEYS[9], order = KEYS[10]}, {outcomes = KEYS[11], order = KEYS[12]}
local letters, letter_facts, letter_twins, letter_ids = KEYS[13], KEYS[14], KEYS[15], KEYS[16]
local replies, older_replies = KEYS[17], KEYS[18]
local receipt = KEYS[19]

local function entry_at(stream, position)
  return redis.call('XRANGE', stream, position, position)[1]
end

-- pressed is queue.Bounds.Pressed.
local function pressed(was, depth, on, off)
  return on > 0 and (depth >= on or was and depth >= off and depth > 0)
end

-- once runs change, unless this call has run before: then it gives the same reply again.
-- ARGV[1] numbers the calls that share the receipt, so a late copy of an earlier one does nothing.
-- A repeat writes too, because WAIT covers only what its own connection wrote.
local function once(change)
  local serial, seen, reply = tonumber(ARGV[1]), 0, nil
  local last = redis.call('GET', receipt)
  if last then seen, reply = cmsgpack.unpack(last) end
  if seen > serial then return redis.error_reply('STALE a later call has overtaken this one') end
  if seen < serial then reply = change() or 0 end
  redis.call('SET', receipt, cmsgpack.pack(serial, reply), 'PX', 60000)
  return reply
end
