-- Counts a queue's jobs at one instant. Takes no arguments.
--
-- Returns {ready, blocked, active, scheduled, dead, done, failed, paused,
-- live workers, ms that the next ready job has waited}.

--#include common
--#include header

local meta = call('HMGET', queue.prefix .. 'meta', 'blocked', 'active', 'done', 'failed', 'paused')
local function field(index)
  return tonumber(meta[index] or 0)
end

local next_job = parse(call('LINDEX', queue.ready, -1) or '')
local since = next_job and math.max(tonumber(next_job.sent), get_number(next_job, 'due')) or 0

return {
  call('LLEN', queue.ready), field(1), field(2),
  call('ZCARD', queue.prefix .. 'scheduled'), call('ZCARD', queue.prefix .. 'dead'),
  field(3), field(4), field(5),
  call('ZCOUNT', queue.prefix .. 'leases', string.format('%d', math.floor(now())), '+inf'),
  since > 0 and math.max(math.floor(now()) - since, 0) or 0,
}
