-- Carrying out a command of the server's choosing. It leaves the showing to a client like this one.
local deciding = require('patchbay.review.deciding')
local diff = require('patchbay.review.diff')
local finish = require('patchbay.finish')
local moving = require('patchbay.review.moving')
local notices = require('patchbay.notices')
local page = require('patchbay.page')
local panel = require('patchbay.conversation.panel')
local pickers = require('patchbay.pickers')
local places = require('patchbay.review.places')
local questions = require('patchbay.conversation.questions')
local revising = require('patchbay.review.revising')
local runs = require('patchbay.runs')
local server = require('patchbay.server')
local talk = require('patchbay.conversation.talk')
local text = require('patchbay.text')
local windows = require('patchbay.windows')
local words = require('patchbay.words')

local M = {}

---Those of the last message. They may belong to no record.
M.last_problems = {} ---@type patchbay.Problem[]

---@param argument table
---@return patchbay.Run?
local function run_meant(argument)
  local reply = server.call('show', { id = argument.id, uri = argument.uri })
  return reply and (runs.fetch({ id = reply.id }) or {})[1]
end

---@type table<string, fun(run: patchbay.Run, argument: table)>
local PAGES = {
  answer = pickers.show_conversation,
  conversation = pickers.show_conversation,
  news = diff.open_news,
  patch = function(run) page.open('patch/' .. run.id, page.add_patch(page.add({}, words.headline(run)), run.patch)) end,
}

function PAGES.diff(run)
  local place = places.at_cursor()
  if place and place.run.id == run.id then return moving.go_on_page(run, place.hunk) end
  diff.open(run)
end

function PAGES.log(run)
  local file = run.log and io.open(run.log)
  if not file then return notices.fail(('Run %s has no log.'):format(run.id)) end
  page.open('log/' .. run.id, page.add({}, file:read('*a')))
  file:close()
  vim.cmd('normal! G')
end

function PAGES.question(run)
  talk.conversation = (runs.get(run.parent) or run).conversation
  panel.go_to_question()
end

function PAGES.proposed(run, argument)
  local hunk = vim.iter(runs.undecided(run)):find(function(each) return each.path == (argument.path or each.path) end)
  if hunk and deciding.run_here() ~= run.id then moving.go_to(run, hunk) end
  revising.amend()
end

---@param argument { id?: string, uri?: string, what?: string, path?: string }
function M.show(argument)
  local run = run_meant(argument)
  if run then PAGES[argument.what or (#run.hunks > 0 and 'diff' or 'answer')](run, argument) end
end

---In a commit's buffer the message goes there, and elsewhere it is an answer like any other.
---@param argument table
function M.write_commit_message(argument)
  local buffer = vim.api.nvim_get_current_buf()
  if vim.bo[buffer].filetype ~= 'gitcommit' then return talk.start('ask', argument) and panel.open() end
  server.execute('ask', vim.tbl_extend('force', argument, { uri = windows.uri(), wait = true }), function(run)
    if not run or run.status ~= 'answered' or not vim.api.nvim_buf_is_loaded(buffer) then return end
    local is_blank = vim.api.nvim_buf_get_lines(buffer, 0, 1, true)[1] == ''
    local lines = vim.list_extend(text.lines(vim.trim(run.output)), not is_blank and { '' } or {})
    vim.api.nvim_buf_set_lines(buffer, 0, 0, true, lines)
  end)
end

---@param command string
---@param argument table
function M.carry_out(command, argument)
  local name = command:gsub('^patchbay%.', '')
  if name == 'show' then return M.show(argument) end
  if argument.action == 'commit_message' then return M.write_commit_message(argument) end
  if name == 'finishSession' then return finish.preview(vim.tbl_extend('keep', argument, { uri = windows.uri() })) end
  local run = name == 'answer' and not argument.text and runs.get(argument.id)
  -- The plan may have been edited here.
  if run and run.question and run.question.id == argument.question then
    return questions.answer(run, argument.option)
  end
  server.execute(name, argument)
end

---@param remedy patchbay.Remedy
function M.take_remedy(remedy) M.carry_out(remedy.command, remedy.argument) end

function M.pick_remedy()
  local run = runs.get(deciding.run_here())
  local remedies = words.remedies(run and run.problems or {})
  if #remedies == 0 then remedies = words.remedies(M.last_problems) end
  pickers.pick('ways on', remedies, function(remedy) return text.visible(remedy.title) end, M.take_remedy)
end

return M
