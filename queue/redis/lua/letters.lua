-- The dead letters and their indexes.
--
-- letter_facts maps a position to what removing its letter needs, and also holds the counts.
-- letter_twins maps a name from queue.Letter.Twins to a position.
-- letter_ids is sorted by its members, <id>\0<time><turn><position>, so an id's newest is last.

local function count_letter(facts, sign)
  redis.call('HINCRBY', letter_facts, facts.class, sign)
  redis.call('HINCRBY', letter_facts, 'bytes', sign * facts.size)
end

-- count_letters also drops the indexes of a stream that somebody has emptied by hand.
local function count_letters()
  local count = redis.call('XLEN', letters)
  if count == 0 then redis.call('UNLINK', letter_facts, letter_twins, letter_ids) end
  return count
end

-- read_facts reads what letterLoad.add in letters.go wrote.
local function read_facts(plan, at, json)
  local class, id, fingerprint, first, second, rest = struct.unpack('>I4c0I4c0c8I4c0I4c0', plan, at)
  local twins = {}
  if first ~= '' then twins[1] = first end
  if second ~= '' then twins[2] = second end
  return {class = class, id = id, fingerprint = fingerprint, twins = twins, size = #json}, rest
end

local function facts_at(position)
  local packed = position and redis.call('HGET', letter_facts, position)
  return packed and cmsgpack.unpack(packed)
end

-- remove_letter returns 1 if the letter was there, and otherwise 0.
local function remove_letter(position)
  local facts = facts_at(position)
  if facts then
    redis.call('HDEL', letter_facts, position)
    redis.call('ZREM', letter_ids, facts.member)
    for _, twin in ipairs(facts.twins) do
      if redis.call('HGET', letter_twins, twin) == position then redis.call('HDEL', letter_twins, twin) end
    end
    count_letter(facts, -1)
  end
  return redis.call('XDEL', letters, position)
end

-- retire removes the letter that has a twin's name, if there is one.
local function retire(twin)
  local position = twin ~= '' and redis.call('HGET', letter_twins, twin)
  if position then remove_letter(position) end
end

local turn = 0

-- add_letter stores a letter in place of its twins.
local function add_letter(facts, json)
  for _, twin in ipairs(facts.twins) do retire(twin) end
  local position = redis.call('XADD', letters, '*', 'letter', json)
  turn = turn + 1
  facts.member = facts.id .. '\0' .. struct.pack('>dI4', now, turn) .. position
  redis.call('HSET', letter_facts, position, cmsgpack.pack(facts))
  redis.call('ZADD', letter_ids, 0, facts.member)
  for _, twin in ipairs(facts.twins) do redis.call('HSET', letter_twins, twin, position) end
  count_letter(facts, 1)
end

-- newest_letter returns the position and time of an id's newest letter.
local function newest_letter(id)
  local member = redis.call('ZRANGE', letter_ids, '(' .. id .. '\1', '[' .. id .. '\0', 'BYLEX', 'REV', 'LIMIT', 0, 1)[1]
  if not member then return nil end
  local at, _, rest = struct.unpack('>dI4', member, #id + 2)
  return string.sub(member, rest), at
end
