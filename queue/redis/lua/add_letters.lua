-- Stores the letters of jobs that were not queued, within bounds.
-- ARGV: serial, most letters, most bytes, plan, and each letter's JSON.
-- Reply: for each letter the id that it is kept under, or '' where there was no room.

local max_entries, max_bytes, plan = tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]

local function store(facts, json)
  local count, size = count_letters(), tonumber(redis.call('HGET', letter_facts, 'bytes')) or 0
  local replaced = {}
  for _, name in ipairs(facts.twins) do
    local position = redis.call('HGET', letter_twins, name)
    local twin = facts_at(position)
    if twin and not replaced[position] then
      local there = entry_at(letters, position)
      if there and twin.fingerprint == facts.fingerprint then return twin.id end
      replaced[position] = true
      count, size = count - (there and 1 or 0), size - twin.size
    end
  end
  if count >= max_entries or size + facts.size > max_bytes then return '' end
  add_letter(facts, json)
  return facts.id
end

return once(function()
  local reply, at = {}, 1
  for i = 5, #ARGV do
    local facts
    facts, at = read_facts(plan, at, ARGV[i])
    reply[i - 4] = store(facts, ARGV[i])
  end
  return reply
end)
