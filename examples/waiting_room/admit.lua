#!lua
-- Lets the people who came first into the free places, and announces each of them.
-- KEYS: waiting, active. ARGV: capacity, channel.
local waiting, active = KEYS[1], KEYS[2]
local free = tonumber(ARGV[1]) - redis.call('ZCARD', active)
if free <= 0 then return {} end

local now = redis.call('TIME')[1]
local admitted = redis.call('ZRANGE', waiting, 0, free - 1)
for _, person in ipairs(admitted) do
  redis.call('ZREM', waiting, person)
  redis.call('ZADD', active, now, person)
  redis.call('PUBLISH', ARGV[2], person)
end
return admitted
