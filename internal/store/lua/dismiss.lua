-- Returns some of a worker's jobs to the front of the ready list, and removes
-- the worker once it holds none.
--
--   ARGV[1]  the worker's ID
--   ARGV[2]  "leave": it asks for this itself
--            "reap": it is dead if its lease has run out
--            "notice": it is dead if that was already seen ARGV[3] ms ago
--   ARGV[3]  the caller's lease, in ms
--   ARGV[4]  the crashes after which only one during a job's own trial counts
--
-- Returns {jobs returned, 1 if the worker holds more}.

--#include common
--#include header
--#include moves
--#include claims

local LIMIT = 500
local worker, mode, suspect_after = ARGV[1], ARGV[2], tonumber(ARGV[4])
local leases = queue.prefix .. 'leases'

allow_writes()
local claims, record = claims_of(worker)
if mode ~= 'leave' then
  local deadline = call('ZSCORE', leases, worker)
  if not deadline or tonumber(deadline) >= now() then
    return {0, 0}
  end
  local noticed = tonumber(record.noticed or 0)
  if noticed < tonumber(deadline) then
    noticed = math.ceil(now())
    call('HSET', worker_key(worker), 'noticed', string.format('%d', noticed))
  end
  if mode == 'notice' and now() < noticed + ARGV[3] then
    return {0, 0}
  end
end

local returned, bytes = 0, 0
for _, claim in ipairs(claims) do
  if returned >= LIMIT or bytes >= 1048576 then
    return {returned, 1}
  end
  local states = record[claim]
  local last = states:match('^.*()[^x]')
  local first = math.max(last - LIMIT + 1, 1)
  each_open(worker, claim, states, first, last, function(element, index)
    bytes = bytes + #element
    requeue(element, bare_id(worker, claim, index), function(job)
      local crashes = get_number(job, 'crashes')
      if mode ~= 'leave' and (crashes < suspect_after or states:sub(index, index) == '!') then
        set(job, 'crashes', crashes + 1)
      end
    end)
  end)
  local open = close_range(worker, claim, states, first, last)
  count(queue, 'active', -open)
  returned = returned + open
  if states:sub(1, first - 1):find('[^x]') then
    return {returned, 1}
  end
end

call('DEL', worker_key(worker))
call('HDEL', queue.prefix .. 'workers', worker)
call('ZREM', leases, worker)
if call('HGET', queue.prefix .. 'meta', 'lookout') == worker then
  call('HDEL', queue.prefix .. 'meta', 'lookout')
end
call('DEL', queue.prefix .. 'bell')
if call('EXISTS', queue.prefix .. 'workers') == 0 then
  call('HDEL', queue.prefix .. 'meta', 'active') -- a script that failed half way may have left it wrong
else
  -- Two tokens, as the one who goes may still be waiting for one.
  call('LPUSH', queue.prefix .. 'bell', 1, 1)
end
return {returned, 0}
