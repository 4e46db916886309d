-- A worker's one round trip: renews its lease, settles jobs, makes due jobs
-- ready, claims more, and says what to wait for. Settling a job that the worker
-- no longer holds changes nothing, so settlements can be sent again.
--
--   ARGV[1]  the worker's ID
--   ARGV[2]  the exchange's number, which rises with every attempt and names the claim
--   ARGV[3]  the lease, in ms
--   ARGV[4]  how many jobs to claim
--   ARGV[5]  flags: "a" audit; "s" look for workers without a lease; "b" the worker took the bell's token;
--            "v" void the earlier exchanges that may still be on their way
--   ARGV[6]  the least interval between jobs, in ms, or 0
--   ARGV[7]  how many ms ahead of its turn a job may be taken
--   ARGV[8]  the most dead letters to keep, or 0
--   ARGV[9]  the worker's description
--   ARGV[10…] six values a settlement: kind, claim, first index, last index, delay in ms, reason
--
-- Returns {jobs, state, wait, joined, claims, overdue}:
--   state    0 there may be more; 1 wait for the bell; 2 also watch the ready list
--   wait     ms until the worker should come back, or -1
--   joined   1 if the worker had no lease
--   claims   in an audit, number and states of each claim held before this one
--   overdue  in an audit, some workers whose lease has run out

--#include common
--#include header
--#include moves
--#include gather
--#include promote
--#include claims
--#include settle

local worker, number, want = ARGV[1], ARGV[2], tonumber(ARGV[4])
local interval, slack = tonumber(ARGV[6]), tonumber(ARGV[7])
local meta, leases = queue.prefix .. 'meta', queue.prefix .. 'leases'

local function flag(letter)
  return ARGV[5]:find(letter, 1, true)
end

local function renew_lease()
  local deadline = string.format('%d', math.floor(now()) + ARGV[3])
  local added = redis.pcall('ZADD', leases, deadline, worker)
  if type(added) ~= 'number' then
    allow_writes()
    added = call('ZADD', leases, deadline, worker)
  end
  if added == 1 then
    call('HSET', queue.prefix .. 'workers', worker, ARGV[9])
    call('HSETNX', meta, 'version', 1)
  end
  return added
end

local function audit()
  local roster = queue.prefix .. 'workers'
  if flag('s') and call('HLEN', roster) ~= call('ZCARD', leases) then
    for _, other in ipairs(call('HKEYS', roster)) do
      call('ZADD', leases, 'NX', string.format('%d', math.floor(now()) + ARGV[3]), other)
    end
  end
  return call('HGETALL', worker_key(worker)),
    call('ZRANGEBYSCORE', leases, '-inf', string.format('(%d', math.floor(now())), 'LIMIT', 0, 100)
end

local function is_void()
  return tonumber(call('HGET', worker_key(worker), 'latest') or 0) > tonumber(number)
end

-- Returns the jobs claimed, and whether there were fewer than the limit.
local function claim(limit)
  local waiting = call('LLEN', queue.ready)
  if waiting == 0 or limit == 0 or is_void() then
    return {}, waiting == 0
  end
  -- Jobs leave the list before they are recorded, so first prove that they can be.
  local held = claim_key(worker, number)
  call('HSET', worker_key(worker), 'latest', number)
  call('RPUSH', held, '')
  call('DEL', held)

  local jobs = pop(queue.ready, math.min(limit, waiting))
  call('RPUSH', held, unpack(jobs))
  call('HSET', worker_key(worker), number, string.rep('.', #jobs))
  count(queue, 'active', #jobs)
  return jobs, #jobs == waiting and waiting < limit
end

-- Claims what the rate limit allows. `turn` is the time of the next job's turn.
-- Returns the jobs, whether the worker is left idle, and when it may go on.
local function claim_at_rate(turn)
  turn = math.max(turn, now())
  local allowed = math.max(math.floor((now() + slack - turn) / interval) + 1, 0)
  local jobs, drained = claim(math.min(want, allowed))
  if #jobs > 0 then
    turn = turn + #jobs * interval
    call('HSET', meta, 'turn', string.format('%.4f', turn))
  end
  if #jobs == allowed and allowed < want then
    return jobs, true, turn - slack
  end
  return jobs, drained
end

local joined = renew_lease()
settle(worker, 10, tonumber(ARGV[8]))
if flag('v') and not is_void() then
  call('HSET', worker_key(worker), 'latest', number)
end
local claims, overdue = {}, {}
if flag('a') or joined == 1 then
  claims, overdue = audit()
end

local fields = call('HMGET', meta, 'paused', 'due', 'lookout', 'turn')
local paused, due, lookout = fields[1], fields[2] and tonumber(fields[2]), fields[3]
if due and due <= now() then
  due = promote(queue)
end

local jobs, idle, resume_at = {}, want > 0, nil
if want > 0 and not paused then
  if interval > 0 then
    jobs, idle, resume_at = claim_at_rate(tonumber(fields[4] or 0))
  else
    jobs, idle = claim(want)
  end
end

-- One idle worker, the lookout, watches the ready list and the clock, so a job
-- costs the same however many wait for the bell. Any sign of life takes the
-- post, which replaces a dead lookout. A busy worker hands on what it heard.
local state, wait = 0, -1
if idle then
  state = 1
  if lookout ~= worker and (not lookout or #jobs > 0 or joined == 1 or flag('b')) then
    lookout = worker
    call('HSET', meta, 'lookout', worker)
  end
  if lookout == worker and not paused then
    state = resume_at and 1 or 2
    local at = resume_at or due
    wait = at and math.max(math.ceil(at - now()), 0) or -1
  end
elseif lookout == worker then
  call('HDEL', meta, 'lookout')
  ring(queue, 1)
elseif #jobs > 0 or flag('b') then
  ring(queue, 1)
end
return {jobs, state, wait, joined, claims, overdue}
