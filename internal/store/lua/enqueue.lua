-- Adds a batch of jobs to a queue, or to every group of a fan-out or to none.
-- Sending the same batch again changes nothing and gives the same result.
--
--   ARGV[1]  the sender's ID
--   ARGV[2]  the batch's number, which the sender increases
--   ARGV[3]  flags: "f" KEYS[1] is a table of groups; "r" some job has a key, a delay or a unique ID
--   ARGV[4]  the most jobs that may wait, or 0
--   ARGV[5]  "<batch> <index> <id> <window> " for each job whose caller does not know its outcome
--   ARGV[6…] the elements, at most 1,000
--
-- Returns a character a job: "." added, "d" duplicate, "f" full, "g" no groups.
-- Trailing dots may be left out. A "+" in front says that the queue or fan-out is new.

--#include common

local FIRST, RECEIPT_TTL = 6, 600000
local batch, max_len, in_doubt = tonumber(ARGV[2]), tonumber(ARGV[4]), ARGV[5]
local is_fanout, routed = ARGV[3]:find('f', 1, true), ARGV[3]:find('r', 1, true)

local receipt = queue.prefix .. 'receipt:' .. ARGV[1]
local last_batch, last_results = (call('GET', receipt) or '0 '):match('^(%d+) (.*)$')
if tonumber(last_batch) == batch then
  call('PEXPIRE', receipt, RECEIPT_TTL) -- a write, for WAIT to wait on
  return last_results
elseif tonumber(last_batch) > batch then
  return redis.error_reply('ERR a later batch has overtaken this one')
end

local targets = {queue}
if is_fanout then
  local groups = call('HGETALL', KEYS[1])
  targets = {}
  for i = 1, #groups, 2 do
    call('LLEN', groups[i]) -- fails on a wrong type, before any write
    targets[#targets + 1] = {ready = groups[i], prefix = groups[i + 1]}
  end
end

local results, may_be_new = '', false
if #targets == 0 then
  results = string.rep('g', #ARGV - FIRST + 1)
elseif routed or max_len > 0 or in_doubt ~= '' then
  --#include header
  --#include moves
  --#include gather
  --#include promote
  --#include route
  results, may_be_new = route(), true
else
  for _, q in ipairs(targets) do
    may_be_new = call('LPUSH', q.ready, unpack(ARGV, FIRST)) == #ARGV - FIRST + 1
  end
end

call('SET', receipt, ARGV[2] .. ' ' .. results, 'PX', RECEIPT_TTL)
if may_be_new and call('HSETNX', queue.prefix .. 'meta', 'version', 1) == 1 then
  return '+' .. results
end
return results
