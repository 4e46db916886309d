-- The part of enqueue.lua that looks at jobs one by one. It refuses each, or
-- adds it to every target, and returns enqueue.lua's results.
local function route()
  -- Reading each key first also fails on a wrong type before any write.
  local room = math.huge
  for _, q in ipairs(targets) do
    local blocked = tonumber(call('HGET', q.prefix .. 'meta', 'blocked') or 0)
    local waiting = call('LLEN', q.ready) + call('ZCARD', q.prefix .. 'scheduled') + blocked
    call('HLEN', q.prefix .. 'keys')
    room = max_len > 0 and math.min(room, max_len - waiting) or room
  end

  -- The receipt about to be replaced is the only proof that these were added.
  -- On record, they make a repeat under the same ID a duplicate.
  for number, index, id, window in in_doubt:gmatch('(%d+) (%d+) ([^ ]+) (%d+) ') do
    local result, record = last_results:sub(tonumber(index), tonumber(index)), queue.prefix .. 'id:' .. id
    if number == last_batch and (result == '' or result == '.') and not read_record(record) then
      expire_record(record, tonumber(window))
    end
  end

  local function add(element, job, record)
    local due, position = job and get_number(job, 'due') or 0, nil
    if job and get(job, 'delay') then
      due = math.ceil(now()) + get_number(job, 'delay')
    end
    if due > 0 and due > now() then
      position = position_at(due, queue.prefix)
    end
    for _, q in ipairs(targets) do
      if position then
        schedule(q, job, position)
      else
        admit(q, job, element, queue.prefix)
      end
    end
    if record then
      call('SET', record, #targets .. ' ' .. (position or ''))
    end
  end

  local codes = {}
  for i = FIRST, #ARGV do
    local job = routed and parse(ARGV[i])
    local record = job and record_of(queue, job)
    if record and read_record(record) then
      codes[#codes + 1] = 'd'
    elseif room <= 0 then
      codes[#codes + 1] = 'f'
    else
      add(ARGV[i], job, record)
      codes[#codes + 1], room = '.', room - 1
    end
  end
  return table.concat(codes)
end
