-- Ends a job that was taken by BRPOP, outside any claim.
--
--   ARGV[1]  the element
--   ARGV[2]  its ID, should it have none
--   ARGV[3]  "finish", "fail" or "reject", as in settle.lua
--   ARGV[4]  the reason
--   ARGV[5]  the most dead letters to keep, or 0
--
-- Returns 1.

--#include common
--#include header
--#include moves

local element, id, kind, reason, dead_cap = ARGV[1], ARGV[2], ARGV[3], ARGV[4], tonumber(ARGV[5])

allow_writes()
if kind == 'fail' then
  local job = parse(element) or wrap(element, id)
  set(job, 'tries', get_number(job, 'tries') + 1)
  bury(queue, job, reason, dead_cap)
  count(queue, 'failed', 1)
  return 1
end
finish(queue, parse(element))
if kind == 'reject' then
  bury(queue, wrap(element, id), reason, dead_cap)
end
return 1
