-- Changes a queue's or a fan-out's own record.
--
--   "pause", "resume"          stop and restart claiming
--   "forget"                   remove the record, unless workers remain
--   "add", <list>, <prefix>    register a group in the table KEYS[1]
--   "remove", <list>           unregister it
--
-- Returns 1. Each writes even when repeated, for WAIT to wait on.

--#include common
--#include header
--#include moves

local action, meta = ARGV[1], queue.prefix .. 'meta'

allow_writes()
if action == 'pause' then
  call('HSET', meta, 'paused', 1)
elseif action == 'resume' then
  call('HSET', meta, 'paused', 0)
  call('HDEL', meta, 'paused')
  ring(queue, 0)
elseif action == 'forget' then
  call('HSET', meta, 'version', 1)
  if call('EXISTS', queue.prefix .. 'leases') == 0 then
    call('DEL', meta, queue.prefix .. 'bell')
  end
else
  call('HSET', KEYS[1], ARGV[2], ARGV[3] or '')
  if action == 'remove' then
    call('HDEL', KEYS[1], ARGV[2])
    if call('EXISTS', KEYS[1]) == 0 then
      call('DEL', meta)
    end
  end
end
return 1
