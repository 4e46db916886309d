-- Reads jobs in runs that are bounded in bytes as well as in number. Sizes are
-- known only once read, so it reads a few at a time.

local BUDGET = 1048576

-- Returns up to `limit` items, and whether the source had no more.
-- read(offset, n) returns the next n, last first if `reversed`.
local function gather(limit, read, reversed)
  local items, total, bytes, step = {}, 0, 0, 2
  while total < limit and bytes < BUDGET do
    local asked = math.min(step, limit - total)
    local run = read(total, asked)
    local size = #run
    for i = 1, size do
      local item = run[reversed and size + 1 - i or i]
      items[total + i] = item
      bytes = bytes + #item
    end
    total = total + size
    if size < asked then
      return items, true
    end
    step = math.min(32, math.ceil((BUDGET - bytes) * total / (bytes + 1)))
  end
  return items, false
end

-- The oldest elements of a list that is filled from the left, oldest first.
local function gather_list(list, limit, skip)
  return gather(limit, function(offset, n)
    offset = offset + (skip or 0)
    return call('LRANGE', list, -(offset + n), -(offset + 1))
  end, true)
end

local function gather_set(set_key, limit, min, max)
  return gather(limit, function(offset, n)
    return call('ZRANGEBYLEX', set_key, min, max, 'LIMIT', offset, n)
  end)
end
