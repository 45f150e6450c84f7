-- Reads the letters after a position.
-- ARGV: position, limit.
-- Reply: the time, the entries.

return {now, range(letters, ARGV[1], tonumber(ARGV[2]), 'letter')}
