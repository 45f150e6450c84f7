-- Finds a job by id: a queued one first, then the newest outcome or letter.
-- ARGV: id, origin, window.
-- Reply: its state, position, status and the partner's reply, or nothing.

local position = queued(ARGV[1], ARGV[2])
if position then return {'queued', position, 0} end

local state, finished, _, status = outcome(ARGV[1], ARGV[2], tonumber(ARGV[3]))
local letter, lettered = newest_letter(ARGV[1])
if letter and not (state and finished > lettered) and entry_at(letters, letter) then
  return {'dead_lettered', letter, 0}
end
return state and {state, '0-0', status, kept_reply(ARGV[1], finished)} or {}
