-- Frees a lock and wakes its waiters with Redisson's message.
--
-- KEYS[1]  the lock
-- ARGV[1]  the holder, or '' for whoever has it
-- ARGV[2]  the channel
-- ARGV[3]  '1' to publish on the shard channel too
-- ARGV[4]  the holder's tombstone, a key in the lock's slot, if one is wanted
-- ARGV[5]  how many milliseconds it lasts
--
-- Returns 1, or 0 if the holder does not have the lock.
local lock, holder, channel, sharded = KEYS[1], ARGV[1], ARGV[2], ARGV[3]

-- The tombstone is not in KEYS, so that locks go on working where it is out of
-- reach: under an ACL, or while the slot migrates.
if ARGV[4] then
  redis.pcall('set', ARGV[4], '', 'px', ARGV[5])
end

if holder == '' and redis.call('hlen', lock) > 0 then
  redis.call('del', lock)
elseif redis.call('hdel', lock, holder) == 0 then -- the key goes with its only field
  return 0
end

-- The lock is free even if a message is refused, and waiters have a timer.
redis.pcall('publish', channel, '0')
if sharded == '1' then
  redis.pcall('spublish', channel, '0')
end
return 1
