-- A claim is the list of jobs that a worker took in one exchange, oldest
-- first. The worker's hash maps the claim's number to its states, a character
-- a job: "." open, "!" open and on trial for crashes, "x" settled.

local function worker_key(worker)
  return queue.prefix .. 'worker:' .. worker
end

local function claim_key(worker, claim)
  return queue.prefix .. 'claim:' .. worker .. ':' .. claim
end

-- Returns the worker's claim numbers, newest first, and its whole hash.
local function claims_of(worker)
  local claims, record, flat = {}, {}, call('HGETALL', worker_key(worker))
  for i = 1, #flat, 2 do
    record[flat[i]] = flat[i + 1]
    if tonumber(flat[i]) then
      claims[#claims + 1] = flat[i]
    end
  end
  table.sort(claims, function(a, b) return tonumber(a) > tonumber(b) end)
  return claims, record
end

-- A bare element is named after its first claim.
local function bare_id(worker, claim, index)
  return worker .. '-' .. claim .. '-' .. index
end

-- Calls visit(element, index) for the open jobs in a range, last first.
local function each_open(worker, claim, states, first, last, visit)
  local elements = call('LRANGE', claim_key(worker, claim), first - 1, last - 1)
  for index = first + #elements - 1, first, -1 do
    if states:sub(index, index) ~= 'x' then
      visit(elements[index - first + 1], index)
    end
  end
end

-- Marks a range as settled, and returns how many of its jobs were open.
local function close_range(worker, claim, states, first, last)
  local range = states:sub(first, last)
  local open = #range
  if range:find('x', 1, true) then
    open = #range:gsub('x', '')
  end
  states = states:sub(1, first - 1) .. string.rep('x', #range) .. states:sub(last + 1)
  if states:find('.', 1, true) or states:find('!', 1, true) then
    call('HSET', worker_key(worker), claim, states)
  else
    call('HDEL', worker_key(worker), claim)
    call('DEL', claim_key(worker, claim))
  end
  return open
end

-- Returns a job to the front of the ready list, under the ID that a handler
-- may have seen. edit(job) may change its header.
local function requeue(element, id, edit)
  local framed = parse(element)
  local job = framed or wrap(element, id)
  if (edit or not framed) and not get(job, 'raw') then
    if edit then
      edit(job)
    end
    element = encode(job)
  end
  call('RPUSH', queue.ready, element)
end
