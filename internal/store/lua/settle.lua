-- The part of exchange.lua that applies settlements, from ARGV[at] on. Kinds:
--
--   done       acknowledge jobs that hold no key or ID
--   finish     acknowledge jobs that may
--   retry      spend an attempt, and schedule the job after the delay
--   postpone   schedule the job after the delay, without spending one
--   fail       spend an attempt, and dead-letter the job
--   condemn    dead-letter the job without spending one
--   reject     dead-letter the element whole, as its header is unreadable
--   unstarted  return the jobs untouched
--   interrupt  return jobs that a handler may have seen
--   trial      leave the job open, and count the next crash against it
local function settle(worker, at, dead_cap)
  local done, failed, closed = 0, 0, 0
  for i = at, #ARGV, 6 do
    local kind, claim, first, last = ARGV[i], ARGV[i + 1], tonumber(ARGV[i + 2]), tonumber(ARGV[i + 3])
    local delay, reason, untouched = ARGV[i + 4], ARGV[i + 5], {}

    local function move(element, index)
      if kind == 'finish' then
        return finish(queue, parse(element))
      elseif kind == 'unstarted' then
        return table.insert(untouched, element)
      end
      local id = bare_id(worker, claim, index)
      if kind == 'interrupt' then
        return requeue(element, id)
      elseif kind == 'reject' then
        finish(queue, parse(element))
        return bury(queue, wrap(element, id), reason, dead_cap)
      end
      local job = parse(element) or wrap(element, id)
      local spent = (kind == 'retry' or kind == 'fail') and 1 or 0
      set(job, 'tries', get_number(job, 'tries') + spent)
      failed = failed + spent
      if kind == 'fail' or kind == 'condemn' then
        return bury(queue, job, reason, dead_cap)
      elseif kind == 'retry' then
        set(job, 'crashes', nil) -- it ran, and the process lived
        set(job, 'error', reason)
      end
      schedule(queue, job, position_at(math.ceil(now()) + delay, queue.prefix))
    end

    local states = call('HGET', worker_key(worker), claim)
    if states and kind == 'trial' then
      if states:sub(first, first) == '.' then
        call('HSET', worker_key(worker), claim, states:sub(1, first - 1) .. '!' .. states:sub(first + 1))
      end
    elseif states then
      if kind ~= 'done' then
        each_open(worker, claim, states, first, last, move)
      end
      if #untouched > 0 then
        call('RPUSH', queue.ready, unpack(untouched))
      end
      local open = close_range(worker, claim, states, first, last)
      closed = closed + open
      if kind == 'done' or kind == 'finish' then
        done = done + open
      end
    end
  end
  count(queue, 'active', -closed)
  count(queue, 'done', done)
  count(queue, 'failed', failed)
end
