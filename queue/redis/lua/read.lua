-- Reads the jobs after a position.
-- ARGV: position, limit.
-- Reply: the time, the mark of the last wake, the entries, their progress.

local entries = range(jobs, ARGV[1], tonumber(ARGV[2]), 'packed', 'job')
return {now, redis.call('GET', wake) or '', entries, progress_of(entries)}
