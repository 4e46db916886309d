-- Takes a lock that is free, or that this holder took in an attempt whose reply
-- was lost. It writes in both cases, so that a WAIT after it means something.
--
-- KEYS[1]  the lock: a hash of holder to hold count
-- KEYS[2]  the fencing counter, if tokens are wanted
-- ARGV[1]  the holder
-- ARGV[2]  the lease, in milliseconds
-- ARGV[3]  the holder's tombstone: see release.lua
--
-- Returns the token, or 0 without one. If another has the lock, returns minus
-- the milliseconds that it has left, which is at least 1.
local lock, counter, holder, lease = KEYS[1], KEYS[2], ARGV[1], ARGV[2]

-- The tombstone may be out of reach, so it is asked for alone: Valkey fails the
-- rest of a script after one call on keys of two slots.
if redis.pcall('exists', ARGV[3]) == 1 then
  return -1 -- a request that was overtaken by its own release
end

local left = redis.call('pttl', lock)
if left ~= -2 and redis.call('hexists', lock, holder) == 0 then
  return left == -1 and -tonumber(lease) or -(left + 1)
end

local repeated = left ~= -2
local token = counter and redis.call('incrby', counter, repeated and 0 or 1) or 0
redis.call('hset', lock, holder, '1')
redis.call('pexpire', lock, lease)
return token
