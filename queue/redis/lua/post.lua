-- Writes notes on the board.
-- ARGV: serial, a new mark to wake the owner with or '', notes.

return once(function()
  put_notes(board, 3)
  if ARGV[2] ~= '' then redis.call('SET', wake, ARGV[2]) end
end)
