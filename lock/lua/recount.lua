-- Sets a holder's hold count. Unlike an increment, that is safe to repeat.
--
-- KEYS[1]  the lock
-- ARGV[1]  the holder
-- ARGV[2]  the count
--
-- Returns 1, or 0 if the holder does not have the lock.
if redis.call('hexists', KEYS[1], ARGV[1]) == 0 then
  return 0
end
redis.call('hset', KEYS[1], ARGV[1], ARGV[2])
return 1
