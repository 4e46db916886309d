-- The moves of a job between states, each written once.

-- Scheduled and dead jobs are members of sorted sets in which every score is
-- 0. A member is a position (15 digits of time, 12 of serial), then the element.
local POSITION = 27

local function position_at(time, prefix)
  return string.format('%015d%012d', time, call('HINCRBY', prefix .. 'meta', 'serial', 1))
end

local function time_of(member)
  return tonumber(member:sub(1, 15))
end

local function count(q, field, change)
  if change ~= 0 then
    call('HINCRBY', q.prefix .. 'meta', field, change)
  end
end

-- Wakes one idle worker, if there are more workers than `besides`.
local function ring(q, besides)
  if call('LLEN', q.prefix .. 'bell') == 0 and call('ZCARD', q.prefix .. 'leases') > besides then
    call('LPUSH', q.prefix .. 'bell', 1)
  end
end

-- Puts a job at the tail of the ready list, as the head of its key if it has
-- one, or else in line behind that head.
local function make_ready(q, job, element)
  local key = job and get(job, 'key')
  if key and call('HEXISTS', q.prefix .. 'keys', key) == 1 then
    call('LPUSH', q.prefix .. 'key:' .. key, element)
    count(q, 'blocked', 1)
    return
  end
  call('LPUSH', q.ready, element)
  if key then
    call('HSET', q.prefix .. 'keys', key, job.id)
  end
end

-- Makes the next job of the key ready, if this job is its head.
local function leave_key(q, job)
  local key = get(job, 'key')
  if not key or call('HGET', q.prefix .. 'keys', key) ~= job.id then
    return
  end
  local line = q.prefix .. 'key:' .. key
  local successor = call('LINDEX', line, -1)
  if not successor then
    call('HDEL', q.prefix .. 'keys', key)
    return
  end
  call('LPUSH', q.ready, successor)
  call('HSET', q.prefix .. 'keys', key, parse(successor).id)
  call('LTRIM', line, 0, -2)
  count(q, 'blocked', -1)
end

-- An ID's record is "<live jobs> <position>", and once they have all ended
-- "0 <expiry>". Only then does it have a TTL. The position is there if the job
-- was sent with a delay and has ended in no group.
local function read_record(record)
  local live, rest = (call('GET', record) or ''):match('^(%d+) (%d*)$')
  if live and (live ~= '0' or tonumber(rest) > now()) then
    return tonumber(live), rest
  end
end

local function expire_record(record, window)
  call('SET', record, string.format('0 %d', math.floor(now()) + window), 'PX', window)
end

local function record_of(q, job)
  if get(job, 'unique') then
    local prefix = get(job, 'shared') and q.prefix:match('^[^}]*}:') .. 'fanout:' or q.prefix
    return prefix .. 'id:' .. job.id
  end
end

-- Counts the job out of its ID's record. A purged job frees its ID at once,
-- unless other groups may have run it.
local function leave_record(q, job, purged)
  local record = record_of(q, job)
  if not record then
    return
  end
  local window, live, position = get_number(job, 'unique'), read_record(record)
  if live and live > 1 then
    call('SET', record, (live - 1) .. ' ' .. (purged and position or ''))
  elseif window <= 1 or purged and not get(job, 'shared') then
    call('DEL', record)
  else
    expire_record(record, window)
  end
end

-- Releases what a job holds for as long as it lives.
local function finish(q, job)
  if job then
    leave_key(q, job)
    leave_record(q, job)
  end
end

-- The meta field "due" is never later than the first scheduled job, which
-- spares workers a look at the set.
local function next_due(q)
  q.due = q.due or tonumber(call('HGET', q.prefix .. 'meta', 'due') or math.huge)
  return q.due
end

local function schedule(q, job, position)
  local due = time_of(position)
  if due < next_due(q) then
    q.due = due
    call('HSET', q.prefix .. 'meta', 'due', string.format('%d', due))
    ring(q, 0)
  end
  set(job, 'delay', nil)
  set(job, 'due', string.format('%d', due))
  call('ZADD', q.prefix .. 'scheduled', 0, encode(job, position))
end

-- "dead-ids" finds dead letters by ID. Its members are "<id> <position>".
local function remove_dead(q, member)
  local position = member:sub(1, POSITION)
  call('ZREMRANGEBYLEX', q.prefix .. 'dead', '[' .. position, '(' .. position .. '~')
  call('ZREM', q.prefix .. 'dead-ids', parse(member:sub(POSITION + 1)).id .. ' ' .. position)
end

-- Makes a dead letter. With a cap, it removes up to two old ones, so that a
-- lowered cap is reached in time.
local function bury(q, job, reason, cap)
  local position = position_at(math.floor(now()), q.prefix)
  set(job, 'error', reason)
  call('ZADD', q.prefix .. 'dead', 0, encode(job, position))
  call('ZADD', q.prefix .. 'dead-ids', 0, job.id .. ' ' .. position)
  finish(q, job)
  local excess = cap > 0 and call('ZCARD', q.prefix .. 'dead') - cap or 0
  if excess > 0 then
    for _, member in ipairs(call('ZRANGE', q.prefix .. 'dead', 0, math.min(excess, 2) - 1)) do
      remove_dead(q, member)
    end
  end
end
