-- What follows from the server's messages, and from what the user does in the editor. None of it takes the focus.
local comments = require('patchbay.review.comments')
local deciding = require('patchbay.review.deciding')
local diff = require('patchbay.review.diff')
local drafts = require('patchbay.conversation.drafts')
local keys = require('patchbay.keys')
local landing = require('patchbay.landing')
local notices = require('patchbay.notices')
local panel = require('patchbay.conversation.panel')
local places = require('patchbay.review.places')
local runs = require('patchbay.runs')
local server = require('patchbay.server')
local showing = require('patchbay.showing')
local status = require('patchbay.status')
local stream = require('patchbay.conversation.stream')
local talk = require('patchbay.conversation.talk')
local timing = require('patchbay.timing')
local windows = require('patchbay.windows')
local words = require('patchbay.words')

local M = {}

local refresh_hunks = timing.at_most_every(10, places.refresh)
local refresh_hunks_after_typing = timing.after_pause(200, places.refresh)
local refresh_status = timing.at_most_every(50, function()
  status.update()
  notices.show_progress(panel.is_open() and {} or status.activities(60))
end)

---@param run patchbay.Run
---@param before? patchbay.Run
local function announce(run, before)
  if run.parent or run.error then return end -- The server tells of an error.
  local is_offered = runs.is_open(run) and run.review == 'preview' and not (before and runs.is_open(before))
  if run.status == 'running' and not is_offered then return end
  local was_running = before and before.status == 'running'
  local has_ended = was_running and run.status ~= 'running'
  local is_shown, said = was_running and panel.is_open() and talk.conversation == run.conversation, {}
  local is_checked = before and runs.is_checking(before) and not runs.is_checking(run)
  local is_news = not before or before.status ~= run.status or is_offered or is_checked
  if is_news and run.status ~= 'superseded' and not is_shown then
    said[1] = words.joined(words.headline(run), (words.verdict(run)), has_ended and run.cost and words.money(run.cost))
  end
  for _, warning in ipairs(is_shown and {} or run.warnings) do
    if has_ended or not vim.list_contains(before and before.warnings or {}, warning) then
      table.insert(said, warning)
    end
  end
  if #said == 0 then return end
  if runs.is_open(run) then
    table.insert(said, keys.hints({ { 'next', 'goes to a hunk' }, { 'show', 'shows all' } }))
  elseif run.detached and talk.conversation == run.conversation then
    table.insert(said, keys.hints({ { 'conversation', 'goes there' } }))
  end
  notices.say(table.concat(said, '\n'))
end

---The panel turns to a run that starts, asks or answers, unless the user is writing to another.
---@param run patchbay.Run
---@param before? patchbay.Run
local function attend_to(run, before)
  local whole, asked = runs.get(run.parent) or run, before and before.question
  local asks = run.question and (run.question.id ~= (asked and asked.id) or before and before.elsewhere)
  local has_ended = before and before.status == 'running' and not run.parent
  local has_words = has_ended and (run.status == 'answered' or run.status == 'no_change')
  local starts = not before and run.status == 'running' and not run.parent
  if starts then notices.dismiss() end -- It was about the run before.
  if asked and not run.question then panel.follow() end
  if not (asks or has_words or starts) or run.job == 'commit_message' then return end
  if not panel.is_in_use() then talk.conversation = whole.conversation end
  if talk.conversation ~= whole.conversation then
    return asks and notices.say(('%s. %s goes there.'):format(words.headline(run), keys.name('answer')))
  end
  if run.detached and not asks then return end -- Nobody here is waiting for it, so a notice is enough.
  if asks then panel.question_came() end
  if asks or has_words or run.kind == 'ask' then panel.open() end
end

---@param run patchbay.Run
---@param before? patchbay.Run
---@param is_news boolean
local function run_changed(run, before, is_news)
  stream.take_record(run)
  if is_news and not run.elsewhere then
    attend_to(run, before)
    announce(run, before)
  end
  if is_news then status.ask_soon() end
  if runs.is_open(run) then comments.restore(run, refresh_hunks) end
  diff.refresh(run.id)
  refresh_hunks()
  refresh_status()
  panel.draw_soon()
  if is_news then
    local is_trial = run.tried or before and before.tried
    landing.settle(run, is_trial)
    landing.reread(run, is_trial)
  end
end

---@param params { type: integer, message: string, problems?: patchbay.Problem[] }
local function message_came(params)
  local said = params.message:gsub('^Patchbay: ', '')
  showing.last_problems = params.problems or {}
  for id in pairs(runs.checks) do -- The check at finishing ends with a message, and with no record.
    if not runs.is_checking(assert(runs.get(id))) then runs.checks[id] = nil end
  end
  refresh_status()
  local last, first_problem = table.remove(talk.turns()), showing.last_problems[1]
  local has_failed = last and last.status == 'failed' and first_problem and last.error == first_problem.message
  if has_failed and panel.is_open() then return end -- The conversation says it.
  if #words.remedies(showing.last_problems) > 0 then
    said = ('%s\n%s offers ways on.'):format(said, keys.name('remedies'))
  end
  notices.say(said, ({ 'PatchbayFailed', 'PatchbayWarning' })[params.type])
  status.ask_soon()
end

---@param take fun(params: any)
---@return lsp.Handler
local function notification(take)
  return function(_, params)
    timing.in_turn(function() take(server.without_nulls(params)) end)
  end
end

---@type table<string, lsp.Handler>
M.handlers = {
  ['patchbay/run'] = notification(runs.notified),
  ['window/showMessage'] = notification(message_came),
  ['patchbay/output'] = notification(function(params)
    stream.add(params.id, { kind = params.kind, text = params.text })
    if params.kind == 'check' and runs.get(params.id) then
      runs.checks[params.id] = 'Check: ' .. words.last_line(params.text)
      refresh_status()
    end
    panel.draw_soon()
  end),
  ['patchbay/stage'] = notification(function(params)
    runs.stages[params.id] = runs.stages[params.id] and params.text
    runs.checks[params.id] = not runs.stages[params.id] and runs.get(params.id) and params.text or nil
    refresh_status()
    panel.draw_soon()
  end),
  ['workspace/applyEdit'] = function(_, params, context)
    local client = assert(vim.lsp.get_client_by_id(context.client_id))
    return landing.apply_edit(server.without_nulls(params), client.offset_encoding)
  end,
}

---@param code integer
---@param signal integer
function M.server_ended(code, signal)
  if vim.v.exiting ~= vim.NIL then return end
  for id in pairs(runs.stages) do
    stream.forget(id)
  end
  runs.lose_sight()
  deciding.give_up()
  drafts.give_up()
  if code ~= 0 or signal ~= 0 then
    notices.fail('The server has stopped. Your next command starts it again. :checkhealth patchbay may tell why.')
  end
end

local known_projects = {} ---@type table<string, boolean>

---A review that was left open, here or in a terminal, comes back with the first file of its project.
---@param event { buf: integer, data: { client_id: integer } }
local function file_reported(event)
  local client = server.client()
  if not (client and client.id == event.data.client_id) then return end
  local project = vim.fs.root(event.buf, '.git') or vim.fs.dirname(vim.api.nvim_buf_get_name(event.buf))
  if not known_projects[project] then runs.load({ uri = vim.uri_from_bufnr(event.buf) }) end
  known_projects[project] = true
  refresh_hunks()
end

function M.listen()
  local group = vim.api.nvim_create_augroup('patchbay.plugin', {})
  local function on(events, callback)
    vim.api.nvim_create_autocmd(events, { group = group, callback = function() callback() end })
  end
  on({ 'BufReadPost', 'BufNewFile', 'BufWritePost', 'BufFilePost' }, server.report_open_files)
  vim.api.nvim_create_autocmd('LspAttach', { group = group, callback = file_reported })
  on({ 'BufWinEnter', 'TabEnter', 'WinResized' }, refresh_hunks)
  on({ 'TextChanged', 'TextChangedI', 'DiagnosticChanged' }, refresh_hunks_after_typing) -- Signs narrow a window.
  on({ 'WinClosed', 'TabEnter' }, refresh_status)
  on({ 'TabEnter', 'WinResized' }, panel.draw_soon)
  on('VimResized', panel.fit)
  on('FocusGained', function() runs.load({ uri = windows.uri() }) end) -- Git may have made a verdict stale.
end

runs.on_change(run_changed)
panel.carry_out = showing.take_remedy

return M
