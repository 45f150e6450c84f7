-- Takes in entries that producers added themselves: indexes their ids, counts them under their
-- keys, retires their twins among the letters, and deletes those that repeat a known job.
-- Every owner does so again as it reads them.
-- ARGV: window, plan.
-- Reply: for each entry 0 to keep it, 1 if it is gone, 2 if its id is that of another job.

local window, plan, at, reply = tonumber(ARGV[1]), ARGV[2], 1, {}
local any_twins = redis.call('EXISTS', letter_twins) == 1

local function is_indexed(id, wanted)
  for position in indexed(id) do
    if position == wanted then return true end
  end
end

while at <= #plan do
  local position, id, origin, key, fingerprint, first, second
  position, id, origin, key, fingerprint, first, second, at = struct.unpack('>I4c0I4c0I4c0I4c0c8I4c0I4c0', plan, at)
  local verdict = 0
  if not entry_at(jobs, position) then
    verdict = 1
  elseif not is_indexed(id, position) then
    local other = known(id, origin, window)
    if other == fingerprint then
      verdict = redis.call('XDEL', jobs, position)
    elseif other then
      verdict = 2
    else
      index(id, fingerprint, position)
      if key ~= '' then redis.call('HINCRBY', key_depths, key, 1) end
      if any_twins then
        retire(first)
        retire(second)
      end
    end
  end
  reply[#reply + 1] = verdict
end
return reply
