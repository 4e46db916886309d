-- Lists a queue's workers, or some of the jobs that one holds.
--
-- With no arguments it returns ID, description and ms left of the lease for
-- each worker. Otherwise:
--
--   ARGV[1]  the worker's ID
--   ARGV[2]  "" at first, then the cursor returned
--
-- Returns the next cursor, or "" after the last job, and then the jobs' IDs.

--#include common
--#include header
--#include claims

local LIMIT = 500
local worker, before = ARGV[1], ARGV[2]

if not worker then
  local leases, rows = call('ZRANGE', queue.prefix .. 'leases', 0, -1, 'WITHSCORES'), {}
  for i = 1, #leases, 2 do
    rows[#rows + 1] = leases[i]
    rows[#rows + 1] = call('HGET', queue.prefix .. 'workers', leases[i]) or '{}'
    rows[#rows + 1] = string.format('%d', leases[i + 1] - math.floor(now()))
  end
  return rows
end

local claims, record = claims_of(worker)
local reply, bytes = {''}, 0
for _, claim in ipairs(claims) do
  if before == '' or tonumber(claim) < tonumber(before) then
    each_open(worker, claim, record[claim], 1, #record[claim], function(element, index)
      local job = parse(element)
      reply[#reply + 1], bytes = job and job.id or bare_id(worker, claim, index), bytes + #element
    end)
    if #reply > LIMIT or bytes >= 1048576 then
      reply[1] = claim
      break
    end
  end
end
return reply
