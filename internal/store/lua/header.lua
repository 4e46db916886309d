-- Reads and rewrites a job's header line. The payload is never looked at.
-- Values stay escaped, so they hold no space or newline.

-- Returns the job that an element holds, or nil if it has no readable header.
local function parse(element)
  local _, last, id, sent, fields = element:find('^\30rb1 ([^ \n]+) (%d+)([^\n]*)\n')
  if last then
    return {id = id, sent = sent, fields = fields, element = element, payload_at = last + 1}
  end
end

-- Returns a job whose payload is the whole element. If that has a header we
-- cannot read, the job is marked raw, and redriving it restores the element.
local function wrap(element, id)
  local fields = element:sub(1, 3) == '\30rb' and ' raw=1' or ''
  return {id = id, sent = '0', fields = fields, element = element, payload_at = 1}
end

local function get(job, name)
  local _, last = job.fields:find(' ' .. name .. '=', 1, true)
  return last and job.fields:match('^[^ ]*', last + 1)
end

local function get_number(job, name)
  return tonumber(get(job, name) or 0) or 0
end

-- Sets a field, or removes it if value is nil.
local function set(job, name, value)
  job.fields = job.fields:gsub(' ' .. name .. '=[^ ]*', '')
  if value then
    job.fields = job.fields .. ' ' .. name .. '=' .. value
  end
end

-- Returns the job as an element again, after an optional position.
local function encode(job, position)
  return (position or '') .. '\30rb1 ' .. job.id .. ' ' .. job.sent .. job.fields .. '\n' .. job.element:sub(job.payload_at)
end
