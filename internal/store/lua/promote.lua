-- Moves jobs whose time has come out of the scheduled set.

local PROMOTE_LIMIT = 250

-- Makes some due jobs ready, and returns when the next is due, if there is one.
local function promote(q)
  local scheduled = q.prefix .. 'scheduled'
  local members = gather_set(scheduled, PROMOTE_LIMIT, '-', string.format('(%015d', math.floor(now()) + 1))
  for _, member in ipairs(members) do
    local element = member:sub(POSITION + 1)
    local job = parse(element)
    -- A job that has been tried is still the head of its key.
    make_ready(q, job and not get(job, 'tries') and job, element)
  end
  if #members > 0 then
    call('ZREMRANGEBYRANK', scheduled, 0, #members - 1)
  end
  local first = call('ZRANGE', scheduled, 0, 0)[1]
  if not first then
    call('HDEL', q.prefix .. 'meta', 'due')
    q.due = math.huge
    return nil
  end
  q.due = time_of(first)
  call('HSET', q.prefix .. 'meta', 'due', string.format('%d', q.due))
  return q.due
end

-- Adds a job that may run now. One with a key goes behind the jobs that fell
-- due before it, though no worker has made them ready yet.
local function admit(q, job, element, serial_prefix)
  if job and get(job, 'key') and next_due(q) <= now() then
    if not q.promoted then
      q.promoted = true
      promote(q)
    end
    if q.due <= now() then
      return schedule(q, parse(element), position_at(math.floor(now()), serial_prefix))
    end
  end
  make_ready(q, job, element)
end
