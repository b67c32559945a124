#!lua
-- Lets the people who came first into the free places, and adds each of them to a register.
-- KEYS: waiting, active, register. ARGV: capacity.
local waiting, active, register = KEYS[1], KEYS[2], KEYS[3]
local free = tonumber(ARGV[1]) - redis.call('ZCARD', active)
if free <= 0 then return 0 end

local now = redis.call('TIME')[1]
local admitted = redis.call('ZRANGE', waiting, 0, free - 1)
for _, person in ipairs(admitted) do
  redis.call('ZREM', waiting, person)
  redis.call('ZADD', active, now, person)
  redis.call('RPUSH', register, person)
end
return #admitted
