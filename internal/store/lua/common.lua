-- What every script needs. Each takes the same two keys:
--
--   KEYS[1]  a queue's ready list, or a fan-out's table of groups
--   KEYS[2]  the prefix of its other keys, which share its slot
--
-- No key is ever named KEYS[2]. So while the slot migrates Cluster refuses the
-- script outright, instead of failing it half way at a key that has moved.
--
-- A script that fails undoes nothing. So a job is written to its new place
-- before it is removed from the old one.

local call = redis.call
local queue = {ready = KEYS[1], prefix = KEYS[2]}

-- Redis's clock in milliseconds, with a fraction, read once.
local clock
local function now()
  if not clock then
    local time = call('TIME')
    clock = time[1] * 1000 + time[2] / 1000
  end
  return clock
end

-- Lets the script write although Redis is at maxmemory, which it allows once a
-- script has begun to. For scripts that, on the whole, free memory.
local function allow_writes()
  call('DEL', KEYS[2])
end
