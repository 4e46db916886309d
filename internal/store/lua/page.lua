-- Reads a page of jobs, oldest first. It may be short of the limit when jobs
-- are large.
--
--   ARGV[1]  "ready", "scheduled" or "dead"
--   ARGV[2]  the cursor, or "" for the first page
--   ARGV[3]  the limit
--
-- Returns the next cursor, or "" after the last page, and then the ready
-- elements or the members of the set.

--#include common
--#include gather

local state, cursor, limit = ARGV[1], ARGV[2], tonumber(ARGV[3])

local items, ended
if state == 'ready' then
  local skip = cursor == '' and 0 or tonumber(cursor)
  items = gather(limit, function(offset, n)
    local newest_first, run = call('LRANGE', queue.ready, -(skip + offset + n), -(skip + offset + 1)), {}
    for i, element in ipairs(newest_first) do
      run[#newest_first + 1 - i] = element
    end
    return run
  end)
  cursor, ended = tostring(skip + #items), skip + #items >= call('LLEN', queue.ready)
else
  items = gather_set(queue.prefix .. state, limit, cursor == '' and '-' or '(' .. cursor .. '~', '+')
  cursor = (items[#items] or ''):match('^%d*')
  ended = cursor == '' or call('ZLEXCOUNT', queue.prefix .. state, '(' .. cursor .. '~', '+') == 0
end
return {ended and '' or cursor, unpack(items)}
