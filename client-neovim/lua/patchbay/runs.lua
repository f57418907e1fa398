-- The records that the server has sent.
local server = require('patchbay.server')
local text = require('patchbay.text')

local M = {}

---Of the files that are still to be renamed. Each change of a run comes as a new table.
---@type table<patchbay.Run, table<string, string>>
local former_names = setmetatable({}, { __mode = 'k' })

local LISTED = 50
local records = {} ---@type table<string, patchbay.Run>
local listeners = {} ---@type fun(run: patchbay.Run, before: patchbay.Run?, is_news: boolean)[]
local notifications, notified_at = 0, {}

---What each run of this editor is doing, for as long as it runs.
M.stages = {} ---@type table<string, string>

---The last line of each check that is under way here, also for a run that is over.
M.checks = {} ---@type table<string, string>

---`is_news` is false for a record that was only looked up.
---@param listener fun(run: patchbay.Run, before: patchbay.Run?, is_news: boolean)
function M.on_change(listener) table.insert(listeners, listener) end

---@param run patchbay.Run
---@param is_news boolean
local function keep(run, is_news)
  local before = records[run.id]
  records[run.id] = run
  for _, listener in ipairs(listeners) do
    listener(run, before, is_news)
  end
end

---@param run patchbay.Run
function M.notified(run)
  notifications = notifications + 1
  notified_at[run.id] = notifications
  M.stages[run.id] = run.status == 'running' and (M.stages[run.id] or 'Starting') or nil
  if not M.is_checking(run) then M.checks[run.id] = nil end
  keep(run, true)
end

---A reply can be older than a notification that overtook it.
---@return fun(listed: patchbay.Run[]?): patchbay.Run[]?
local function receiver()
  local asked_at = notifications
  return function(listed)
    for _, run in ipairs(listed or {}) do
      local is_newest = (notified_at[run.id] or 0) <= asked_at and not M.stages[run.id]
      if is_newest and not vim.deep_equal(run, records[run.id]) then keep(run, false) end
    end
    return listed and vim.tbl_map(function(run) return records[run.id] end, listed)
  end
end

---The project's runs, newest first, or the one that is named.
---@param which { uri?: string, id?: string }
function M.fetch(which)
  local receive = receiver()
  return receive(server.call('runs', vim.tbl_extend('keep', which, { limit = LISTED })))
end

---@param which { uri?: string, id?: string }
function M.load(which)
  local method, params = server.command('runs', vim.tbl_extend('keep', which, { limit = LISTED }))
  server.request_quietly(method, params, receiver())
end

---The server has gone. Its runs go on, and the next one tells of them.
function M.lose_sight()
  M.checks = {}
  for id in pairs(M.stages) do
    local run = vim.deepcopy(records[id])
    run.question, M.stages[id] = nil, nil
    keep(run, false)
  end
end

---@param id? string
---@return patchbay.Run?
function M.get(id) return records[id] end

---Oldest first.
---@param fits fun(run: patchbay.Run): any
---@return patchbay.Run[]
function M.where(fits)
  local found = vim.tbl_filter(fits, vim.tbl_values(records))
  table.sort(found, function(first, second) return first.started < second.started end)
  return found
end

---A run that is still being checked can be reviewed too.
---@param run patchbay.Run
function M.is_open(run)
  if run.parent then return false end
  return run.status == 'proposed' or run.status == 'conflict' or run.status == 'running' and #M.undecided(run) > 0
end

---@param run patchbay.Run
function M.is_checking(run) return run.verification ~= nil and run.verification.state == 'running' end

---@param hunk patchbay.Hunk
function M.is_undecided(hunk) return hunk.state == 'pending' or hunk.state == 'conflict' end

---@param run patchbay.Run
---@return patchbay.Hunk[]
function M.undecided(run) return vim.tbl_filter(M.is_undecided, run.hunks) end

---The file in which the hunk stands today.
---@param run patchbay.Run
---@param hunk patchbay.Hunk
function M.file_of(run, hunk)
  if not former_names[run] then
    former_names[run] = {}
    for _, each in ipairs(run.hunks) do
      if each.kind == 'rename' and each.state ~= 'applied' then former_names[run][each.path] = each.old_text end
    end
  end
  return vim.fs.joinpath(
    run.project,
    hunk.kind == 'rename' and hunk.old_text or former_names[run][hunk.path] or hunk.path
  )
end

---Where the hunk begins in its file as that is proposed, from one.
---@param run patchbay.Run
---@param hunk patchbay.Hunk
function M.proposed_line(run, hunk)
  local line = hunk.line
  for _, other in ipairs(run.hunks) do
    if other.id == hunk.id then break end
    if other.path == hunk.path and other.kind == 'text' then
      line = line + #text.lines(other.new_text) - #text.lines(other.old_text)
    end
  end
  return line
end

return M
