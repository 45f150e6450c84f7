-- Drops some of the outcomes that are past the window or over the bound.
-- ARGV: window, most outcomes, budget, and 1 to drop the kept replies too.
-- Reply: how many went, and the microseconds until the next is due (-1 with none left).
-- Those of ids that the store made go first: they only answer a look-up, and dedupe nothing.

local window, keep, budget = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local dropped = ARGV[4] == '1' and redis.call('UNLINK', replies, older_replies) or 0
local gone, oldest = forget(made, window, keep, budget)
if gone < budget then
  local more, other = forget(chosen, window, keep, budget)
  gone, oldest = gone + more, oldest and other and math.min(oldest, other) or oldest or other
end
return {gone + dropped, oldest and math.max(0, oldest + window - now) or -1}
