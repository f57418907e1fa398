-- Finishing the session. The preview comes first, and what is committed is what it shows.
local landing = require('patchbay.landing')
local notices = require('patchbay.notices')
local page = require('patchbay.page')
local panel = require('patchbay.conversation.panel')
local pickers = require('patchbay.pickers')
local runs = require('patchbay.runs')
local server = require('patchbay.server')
local text = require('patchbay.text')
local windows = require('patchbay.windows')
local words = require('patchbay.words')

local M = {}

local OUTCOMES = { discarded = 'Taken back or left out', already_committed = 'Committed already' }

---@class patchbay.FinishOptions
---@field uri string
---@field squash? boolean
---@field message? string
---@field include_mine? boolean
---@field messages? table<string, string>
---@field leave_out? string[]
---@field amend? boolean
---@field fixup? string

---@param options patchbay.FinishOptions
---@param changes table
---@return patchbay.FinishOptions
local function with(options, changes) return vim.tbl_extend('force', options, changes) end

---@param options patchbay.FinishOptions
---@param ids string[]
local function without_runs(options, ids)
  return with(options, { leave_out = vim.list_extend(vim.list_slice(options.leave_out or {}), ids) })
end

---@param id string
local function name_of(id)
  local run = runs.get(id)
  return run and ('"%s"'):format(text.brief(run.prompt, 50)) or 'run ' .. id
end

---@param options patchbay.FinishOptions
---@param shown table The preview that the user has seen.
local function commit(options, shown)
  local now = server.call('finishSession', with(options, { preview = true }))
  if not now then return end
  if not vim.deep_equal(now.planned, shown.planned) then
    M.preview(options)
    return notices.say('The files have changed since the preview. Look again, then commit.', 'PatchbayWarning')
  end
  local buffer, has_moved_on = vim.api.nvim_get_current_buf(), windows.watch_user()
  notices.say('Committing…')
  server.execute('finishSession', with(options, { wait = true }), function(done)
    local is_away = has_moved_on()
    if not done or vim.api.nvim_get_current_buf() ~= buffer then return end
    local kept = { uri = options.uri, amend = options.amend, fixup = options.fixup }
    if done.error then return M.preview(#done.commits == 0 and options or kept, done.problems) end
    if not is_away then windows.leave_page() end
  end)
end

---@param options patchbay.FinishOptions
---@param planned { runs: string[], message: string }
---@param is_only boolean
local function reword(options, planned, is_only)
  local lines, window = vim.split(vim.trim(planned.message), '\n'), vim.api.nvim_get_current_win()
  local buffer = page.edit('message/' .. planned.runs[1], lines, 'The commit message. :wq takes it.', function(edited)
    local message = vim.trim(table.concat(edited, '\n'))
    if message == '' then return notices.fail('A commit needs a message.') or false end
    local messages = with(options.messages or {}, { [planned.runs[1]] = message })
    local changes = is_only and #planned.runs > 1 and { message = message } or { messages = messages }
    vim.schedule(function()
      local editing = vim.api.nvim_get_current_win()
      vim.fn.win_gotoid(window)
      M.preview(with(options, changes))
      vim.fn.win_gotoid(editing)
    end)
    return true
  end)
  vim.bo[buffer].syntax = 'gitcommit'
end

---@param options patchbay.FinishOptions
---@param on_choice fun(id: string)
local function pick_commit(options, on_choice)
  local place = vim.uri_to_fname(options.uri)
  local folder = vim.fn.isdirectory(place) == 1 and place or vim.fs.dirname(place)
  local log = vim.system({ 'git', 'log', '-20', '--no-show-signature', '--format=%h %s' }, { cwd = folder }):wait()
  local function title(line) return text.brief(line, 70) end
  pickers.pick('commits', text.lines(log.stdout or ''), title, function(line) on_choice(line:match('^%x+')) end)
end

---@param rows patchbay.Row[]
---@param options patchbay.FinishOptions
---@param problems patchbay.Problem[]
---@param report table
local function add_problems(rows, options, problems, report)
  for _, problem in ipairs(problems) do
    page.add(page.add(rows, ''), problem.message, 'PatchbayFailed')
    for _, remedy in ipairs(problem.remedies) do
      local changed =
        without_runs(with(options, remedy.argument), remedy.argument.leave_out and options.leave_out or {})
      rows[#rows + 1] = page.button(remedy.title, function()
        if remedy.command ~= 'patchbay.finishSession' then return panel.carry_out(remedy) end
        if remedy.argument.force or remedy.argument.check then return commit(changed, report) end
        M.preview(changed)
      end)
    end
    if problem.code == 'unsaved' then
      rows[#rows + 1] = page.button('Save all files', function()
        vim.cmd('silent wall')
        M.preview(options)
      end)
    end
  end
end

---@param options patchbay.FinishOptions
---@param report table
---@param refusals patchbay.Problem[]
local function rows_of(options, report, refusals)
  local count = words.count(#report.planned, 'commit')
  local deed = #report.planned == 0 and 'make no commit'
    or options.amend and 'amend the last commit'
    or 'make ' .. count
  local rows = page.add({}, ('Finishing would %s.'):format(deed), 'PatchbayHeading')
  local function add_button(label, press) rows[#rows + 1] = page.button(label, press) end
  local leaves = vim.iter(report.runs):any(function(run) return OUTCOMES[run.outcome] end)
  if #report.planned > 0 or leaves then
    add_button(#report.planned > 0 and 'Commit' or 'Finish', function() commit(options, report) end)
  end
  if #report.planned > 1 or options.squash then
    local changed = with(options, { squash = not options.squash })
    changed.message = nil
    add_button(options.squash and 'Make a commit for each run' or 'Squash into one', function() M.preview(changed) end)
  end
  local function aim(changes)
    local changed = with(options, {})
    changed.amend, changed.fixup = changes.amend, changes.fixup
    M.preview(changed)
  end
  if options.amend or options.fixup then
    add_button('Make new commits instead', function() aim({}) end)
  elseif #report.planned > 0 then
    add_button('Amend the last commit', function() aim({ amend = true }) end)
    add_button('Make a fixup for…', function()
      pick_commit(options, function(id) aim({ fixup = id }) end)
    end)
  end
  if #(options.leave_out or {}) > 0 then
    add_button('Put back what you left out', function() M.preview(with(options, { leave_out = {} })) end)
  end
  page.add(rows, 'Tab goes to the next button, Enter presses it, and q closes.', 'PatchbayHint')
  for _, run in ipairs(report.runs) do
    if OUTCOMES[run.outcome] then page.add(rows, ('%s: %s'):format(OUTCOMES[run.outcome], name_of(run.id))) end
  end
  add_problems(rows, options, #refusals > 0 and refusals or report.problems, report)
  for number, planned in ipairs(report.planned) do
    page.add(page.add(rows, ''), ('Commit %d of %d'):format(number, #report.planned), 'PatchbayHeading')
    page.add(rows, vim.trim(planned.message), nil, '┃ ')
    add_button('Edit the message', function() reword(options, planned, #report.planned == 1) end)
    add_button('Leave it out', function() M.preview(without_runs(options, planned.runs)) end)
    page.add_patch(rows, planned.patch)
  end
  return rows
end

---@param options patchbay.FinishOptions
---@param refusals? patchbay.Problem[] Of a finish that has just failed.
function M.preview(options, refusals)
  landing.save_all()
  local report = server.call('finishSession', with(options, { preview = true }))
  if not report then return end
  if #report.runs + #report.problems == 0 then return notices.say('There is nothing to commit.') end
  notices.dismiss()
  page.open('finish', rows_of(options, report, refusals or {}))
  vim.fn.winrestview({ topline = 1, lnum = 2, col = 0 })
end

return M
