-- Finishes jobs or records their progress, ignoring those that have finished already.
-- ARGV: serial, window, most outcomes, most bytes of replies, plan, and for each letter its JSON.

local window, keep, reply_bytes, plan = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5]

return once(function()
  -- An error rolls nothing back, so a key of the wrong type must fail before any job is deleted.
  if #ARGV > 5 then count_letters() end
  local any_ids, any_progress = redis.call('EXISTS', ids) == 1, redis.call('EXISTS', progress) == 1
  local stamp, at, json, freed = struct.pack('>d', now), 1, 5, {}
  chosen.fields, chosen.items, made.fields, made.items = {}, {}, {}, {}

  while at <= #plan do
    local state, position, id, key, store_made, detail, reply, facts
    state, position, id, key, store_made, detail, reply, at = struct.unpack('>I4c0I4c0I4c0I4c0BI4c0I4c0', plan, at)
    if state == 'dead_lettered' then
      json = json + 1
      facts, at = read_facts(plan, at, ARGV[json])
    end

    if state == 'queued' then
      if entry_at(jobs, position) then
        redis.call('HSET', progress, position, stamp .. detail)
        any_progress = true
      end
    elseif redis.call('XDEL', jobs, position) == 1 then
      if any_ids then unindex(id, position) end
      if any_progress then redis.call('HDEL', progress, position) end
      if key ~= '' then freed[key] = (freed[key] or 0) + 1 end
      if facts then
        add_letter(facts, ARGV[json])
      else
        local kind = store_made == 1 and made or chosen
        local n = #kind.items + 1
        kind.fields[2 * n - 1], kind.fields[2 * n], kind.items[n] = id, stamp .. detail .. state, stamp .. id
        if reply ~= '' then keep_reply(id, stamp .. reply, reply_bytes, window) end
      end
    end
  end

  for key, count in pairs(freed) do
    if redis.call('HINCRBY', key_depths, key, -count) <= 0 then redis.call('HDEL', key_depths, key) end
  end
  for _, kind in ipairs({chosen, made}) do
    if #kind.items > 0 then
      redis.call('HSET', kind.outcomes, unpack(kind.fields))
      redis.call('RPUSH', kind.order, unpack(kind.items))
      forget(kind, window, keep, #kind.items + 16)
    end
  end
  -- Entries that somebody deleted by hand have left their part of these behind.
  if redis.call('XLEN', jobs) == 0 then redis.call('UNLINK', ids, key_depths, progress) end
end)
