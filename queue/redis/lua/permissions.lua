-- Finds what the user may not do.
-- KEYS: a route's key.
-- ARGV: commands, with KEY where the key goes.
-- Reply: the commands that are denied.

local denied = {}
for _, command in ipairs(ARGV) do
  local words = {}
  for word in string.gmatch(command, '%S+') do words[#words + 1] = word == 'KEY' and KEYS[1] or word end
  if not redis.acl_check_cmd(unpack(words)) then denied[#denied + 1] = words[1] end
end
return denied
