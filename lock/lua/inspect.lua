-- Reads a lock at one instant.
--
-- KEYS[1]  the lock
--
-- Returns the holder, the hold count and the milliseconds left, all as text, or
-- an empty list if the lock is free.
local hold = redis.call('hgetall', KEYS[1])
if #hold == 0 then
  return {}
end
return {hold[1], hold[2], tostring(redis.call('pttl', KEYS[1]))}
