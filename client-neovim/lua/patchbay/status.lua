-- The state of the work in a few words: for a status line, and for the corner while the conversation is closed.
local runs = require('patchbay.runs')
local server = require('patchbay.server')
local text = require('patchbay.text')
local timing = require('patchbay.timing')
local windows = require('patchbay.windows')
local words = require('patchbay.words')

local M = {}

local project = { unfinished = 0 } ---@type { unfinished: integer, cost_today?: number }

---It is kept ready, as a status line is drawn at every keystroke.
M.line = ''

---@param run patchbay.Run
---@param length integer
local function activity(run, length)
  if run.question then return words.headline(run) end
  if runs.checks[run.id] then return text.brief(runs.checks[run.id], length) end
  for number, item in ipairs(run.todo) do
    if item.status == 'in_progress' then
      return text.brief(('%d of %d: %s'):format(number, #run.todo, item.text), length)
    end
  end
  return text.brief(runs.stages[run.id], length)
end

---A line for each run of this editor that is under way.
---@param length integer
---@return string[]
function M.activities(length)
  local running = runs.where(
    function(run) return (runs.stages[run.id] or runs.checks[run.id]) and (run.question or not run.parent) end
  )
  return vim.tbl_map(function(run) return activity(run, length) end, running)
end

function M.update()
  local activities, hunks = M.activities(32), 0
  for _, run in ipairs(runs.where(runs.is_open)) do
    hunks = hunks + #runs.undecided(run)
  end
  local line = words.joined(
    activities[1],
    #activities > 1 and ('%d more'):format(#activities - 1),
    hunks > 0 and words.count(hunks, 'hunk') .. ' to review',
    #runs.where(function(run) return run.tried end) > 0 and 'trying a change',
    project.unfinished > 0 and ('%d to finish'):format(project.unfinished),
    (project.cost_today or 0) > 0 and words.money(project.cost_today) .. ' today'
  )
  if line == M.line then return end
  M.line = line
  vim.api.nvim_exec_autocmds('User', { pattern = 'PatchbayStatus', modeline = false })
  vim.cmd.redrawstatus({ bang = true })
end

M.ask_soon = timing.after_pause(500, function()
  local method, params = server.command('status', { uri = windows.uri() })
  server.request_quietly(method, params, function(reply)
    project = reply
    M.update()
  end)
end)

return M
