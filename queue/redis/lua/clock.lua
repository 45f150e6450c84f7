-- now is the server's clock in microseconds. A double holds it exactly, but tostring does not:
-- it is stored packed, or by way of digits.

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

local function digits(number) return string.format('%.0f', number) end
