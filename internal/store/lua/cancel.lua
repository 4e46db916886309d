-- Removes a job that still waits for its delay, from a queue or from every
-- group of a fan-out or none, and frees its ID. A repeat of a call that
-- cancelled gives the same result.
--
--   ARGV[1]  the job's ID
--   ARGV[2]  "f" if KEYS[1] is a table of groups
--   ARGV[3]  an ID for this call
--
-- Returns 0 unknown, 1 cancelled, 2 no longer waiting.

--#include common
--#include header
--#include moves

local RECEIPT_TTL = 60000
local record, receipt = queue.prefix .. 'id:' .. ARGV[1], queue.prefix .. 'receipt:' .. ARGV[3]

if call('PEXPIRE', receipt, RECEIPT_TTL) == 1 then -- a write, for WAIT and past maxmemory
  return 1
end
local live, position = read_record(record)
if not live then
  return 0
end

local prefixes = ARGV[2] == 'f' and call('HVALS', KEYS[1]) or {queue.prefix}
local start = position .. '\30rb1 ' .. ARGV[1]
local min, max, waiting = '[' .. start .. ' ', '(' .. start .. '!', 0
for _, prefix in ipairs(prefixes) do
  waiting = waiting + call('ZLEXCOUNT', prefix .. 'scheduled', min, max)
end
if live == 0 or waiting < live then
  return 2
end
for _, prefix in ipairs(prefixes) do
  call('ZREMRANGEBYLEX', prefix .. 'scheduled', min, max)
end
call('DEL', record)
call('SET', receipt, 1, 'PX', RECEIPT_TTL)
return 1
