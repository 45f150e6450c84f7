-- Reads jobs by position, until the reply is large.
-- ARGV: positions.
-- Reply: the time, how many positions were looked at, the entries, their progress.

local entries, done = {}, 0
while done < #ARGV and bytes < most_bytes do
  done = done + 1
  local entry = entry_at(jobs, ARGV[done])
  if entry then put(entries, entry, 'packed', 'job') end
end
return {now, done, entries, progress_of(entries)}
