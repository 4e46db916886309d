-- Reads jobs in runs that are bounded in bytes as well as in number. Sizes are
-- known only once read, so it reads one at first, and then a few more each time.

local BUDGET = 1048576

-- Returns up to `limit` items, ending with the one that reaches the budget.
-- read(offset, n) returns the next n, and unread(item) undoes that for one.
local function gather(limit, read, unread)
  local items, total, bytes, step = {}, 0, 0, 1
  while total < limit do
    local asked = math.min(step, limit - total)
    local run = read(total, asked)
    for i = 1, #run do
      local item = run[i]
      total, bytes = total + 1, bytes + #item
      items[total] = item
      if bytes >= BUDGET then
        for spare = unread and #run or i, i + 1, -1 do
          unread(run[spare])
        end
        return items
      end
    end
    if #run < asked then
      break
    end
    step = math.min(3 * step, 32, math.ceil((BUDGET - bytes) * total / (bytes + 1)))
  end
  return items
end

-- Removes and returns the oldest elements of a list, oldest first. Unlike
-- LRANGE on Redis 6.2, RPOP costs the same however long the list is.
local function pop(list, limit)
  return gather(limit,
    function(_, n) return call('RPOP', list, n) or {} end,
    function(element) call('RPUSH', list, element) end)
end

local function gather_set(set_key, limit, min, max)
  return gather(limit, function(offset, n)
    return call('ZRANGEBYLEX', set_key, min, max, 'LIMIT', offset, n)
  end)
end
