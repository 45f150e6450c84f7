-- Deletes letters.
-- ARGV: serial, positions.
-- Reply: how many were there.

return once(function()
  local removed = 0
  for i = 2, #ARGV do removed = removed + remove_letter(ARGV[i]) end
  count_letters()
  return removed
end)
