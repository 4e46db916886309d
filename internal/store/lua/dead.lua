-- Shows, redrives or deletes some dead letters. A redriven job starts again
-- with no attempts spent, at the tail of the ready list or of its key.
--
--   ARGV[1]  "show", "redrive" or "delete"
--   ARGV[2]  the ID, or "" for any
--   ARGV[3]  with no ID, the last position to take, or "" for the newest now
--
-- Returns the members for "show". Otherwise {how many, the last position}; the
-- caller repeats with that until it is none, so jobs that die anew are left.

--#include common
--#include header
--#include moves
--#include gather
--#include promote

local LIMIT = 100
local action, id, last = ARGV[1], ARGV[2], ARGV[3]
local dead = queue.prefix .. 'dead'

local members = {}
if id ~= '' then
  local entries = call('ZRANGEBYLEX', queue.prefix .. 'dead-ids', '[' .. id .. ' ', '(' .. id .. '!', 'LIMIT', 0, LIMIT)
  for _, entry in ipairs(entries) do
    local position = entry:sub(-POSITION)
    members[#members + 1] = call('ZRANGEBYLEX', dead, '[' .. position, '(' .. position .. '~')[1]
  end
else
  if last == '' then
    last = (call('ZRANGE', dead, -1, -1)[1] or '0'):sub(1, POSITION)
  end
  members = gather_set(dead, LIMIT, '-', '(' .. last .. '~')
end
if action == 'show' then
  return members
end

local function redrive(job)
  if get(job, 'raw') then
    return call('LPUSH', queue.ready, job.element:sub(job.payload_at))
  end
  for _, name in ipairs({'tries', 'crashes', 'error'}) do
    set(job, name, nil)
  end
  set(job, 'due', string.format('%d', math.floor(now())))
  admit(queue, job, encode(job), queue.prefix)
  local record = record_of(queue, job)
  if record then
    local live, position = read_record(record)
    call('SET', record, (live or 0) > 0 and (live + 1) .. ' ' .. position or '1 ')
  end
end

allow_writes()
for _, member in ipairs(members) do
  if action == 'redrive' then
    redrive(parse(member:sub(POSITION + 1)))
  end
  remove_dead(queue, member)
end
return {tostring(#members), last}
