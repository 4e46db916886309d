-- Removes some waiting jobs: first those in line behind a key, then scheduled
-- ones, then ready ones.
--
--   ARGV[1]  the cursor: "0" at first, then as returned
--
-- Returns {how many, the next cursor or "" when none is left}.

--#include common
--#include header
--#include moves
--#include gather

local LIMIT = 200
local cursor, removed, bytes = ARGV[1], 0, 0

local function discard(element)
  local job = parse(element)
  removed, bytes = removed + 1, bytes + #element
  if job then
    leave_record(queue, job, true)
  end
  return job
end

local function purge_lines()
  local scan = call('HSCAN', queue.prefix .. 'keys', cursor, 'COUNT', LIMIT)
  for i = 1, #scan[2], 2 do
    local line = queue.prefix .. 'key:' .. scan[2][i]
    if call('EXISTS', line) == 1 then
      local elements = pop(line, LIMIT - removed)
      count(queue, 'blocked', -#elements)
      for _, element in ipairs(elements) do
        discard(element)
      end
      if removed == LIMIT or bytes >= BUDGET or call('EXISTS', line) == 1 then
        return cursor
      end
    end
  end
  return scan[1] == '0' and 'heads' or scan[1]
end

local function purge_heads()
  local elements = gather_set(queue.prefix .. 'scheduled', LIMIT, '-', '+')
  if #elements > 0 then
    call('ZREMRANGEBYRANK', queue.prefix .. 'scheduled', 0, #elements - 1)
    for i, member in ipairs(elements) do
      elements[i] = member:sub(POSITION + 1)
    end
  else
    elements = pop(queue.ready, LIMIT)
  end
  for _, element in ipairs(elements) do
    local job = discard(element)
    if job then
      leave_key(queue, job)
    end
  end
  return removed > 0 and 'heads' or ''
end

allow_writes()
cursor = cursor == 'heads' and purge_heads() or purge_lines()
return {tostring(removed), cursor}
