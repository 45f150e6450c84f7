-- A note is kept in a hash as <time><expiry><value>, where an expiry of zero means never.

-- put_notes writes the notes from ARGV[first] on: a name, a value and a TTL for each.
-- It calls expires with each name and its expiry.
local function put_notes(hash, first, expires)
  for i = first, #ARGV, 3 do
    local name, value, ttl = ARGV[i], ARGV[i + 1], tonumber(ARGV[i + 2])
    local expiry = value ~= '' and ttl > 0 and now + ttl or 0
    if value == '' then
      redis.call('HDEL', hash, name)
    else
      redis.call('HSET', hash, name, struct.pack('>dd', now, expiry) .. value)
    end
    if expires then expires(name, expiry) end
  end
end
