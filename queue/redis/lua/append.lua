-- Admits jobs in order, under the bounds and the check of their ids.
-- ARGV: serial, max, per key, on, off, shed, window, plan, and an entry's value for each job.
-- Reply: the depth and backpressure found, then for each job the position that it got or its
-- queue.Verdict, then each job's key depth (up to the last that has a key).

local DUPLICATE, CONFLICT, FULL, KEY_FULL, SHED, GONE = 1, 2, 3, 4, 5, 6
local max, per_key, on, off = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
local shed, window, plan = ARGV[6] == '1', tonumber(ARGV[7]), ARGV[8]

return once(function()
  local depth = redis.call('XLEN', jobs)
  local was = redis.call('HGET', meta, 'pressed') == '1'
  local pressure = pressed(was, depth, on, off)
  local found_depth, found_pressure = depth, pressure
  local any_twins = redis.call('EXISTS', letter_twins) == 1
  local results, depths, counts, changed, at = {}, {}, {}, {}, 1

  for i = 1, #ARGV - 8 do
    local value = ARGV[8 + i]
    local high, id, origin, key, replay, first, second, verdict
    high, id, origin, key, replay, first, second, at = struct.unpack('>BI4c0I4c0I4c0I4c0I4c0I4c0', plan, at)
    if key ~= '' and not counts[key] then counts[key] = tonumber(redis.call('HGET', key_depths, key)) or 0 end

    if replay ~= '' then
      if not entry_at(letters, replay) then verdict = GONE end
    elseif id ~= '' then
      local fingerprint = known(id, origin, window)
      if fingerprint then verdict = fingerprint == string.sub(value, 9, 16) and DUPLICATE or CONFLICT end
    end
    verdict = verdict
      or depth >= max and FULL
      or shed and pressure and high == 0 and SHED
      or per_key > 0 and key ~= '' and replay == '' and counts[key] >= per_key and KEY_FULL

    if verdict then
      results[i] = verdict
    else
      results[i] = redis.call('XADD', jobs, '*', 'packed', value)
      depth = depth + 1
      pressure = pressed(pressure, depth, on, off)
      if id ~= '' then index(id, string.sub(value, 9, 16), results[i]) end
      if key ~= '' then
        counts[key] = counts[key] + 1
        changed[key] = true
      end
      if replay ~= '' then
        remove_letter(replay)
      elseif any_twins then
        retire(first)
        retire(second)
      end
    end
    if key ~= '' then
      for j = #depths + 1, i - 1 do depths[j] = 0 end
      depths[i] = counts[key]
    end
  end

  for key in pairs(changed) do redis.call('HSET', key_depths, key, counts[key]) end
  if pressure ~= was then redis.call('HSET', meta, 'pressed', pressure and 1 or 0) end
  return {found_depth, found_pressure and 1 or 0, table.concat(results, ' '), depths}
end)
