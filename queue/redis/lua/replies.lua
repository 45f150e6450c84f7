-- The replies of delivered jobs, as <time of the outcome><reply> by id, in two generations: when the
-- newer is half the bound or a window old, the older goes whole. Its field "" counts its bytes.

local function keep_reply(id, stamped, most, window)
  local term = math.ceil(window / 1000)
  if #stamped > most / 2 or term <= 0 then return end
  local bytes = tonumber(redis.call('HGET', replies, ''))
  if bytes and (bytes + #stamped > most / 2 or redis.call('PTTL', replies) < term) then
    redis.call('UNLINK', older_replies)
    redis.call('RENAME', replies, older_replies)
    bytes = nil
  end
  redis.call('HSET', replies, id, stamped, '', (bytes or 0) + #stamped)
  if not bytes then redis.call('PEXPIRE', replies, string.format('%d', 2 * term)) end
end

local function kept_reply(id, finished)
  local stamped = redis.call('HGET', replies, id) or redis.call('HGET', older_replies, id)
  return stamped and struct.unpack('>d', stamped) == finished and string.sub(stamped, 9) or ''
end
