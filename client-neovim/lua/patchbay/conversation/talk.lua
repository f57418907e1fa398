-- Which conversation the user is in, and what their next words will be to it.
local notices = require('patchbay.notices')
local questions = require('patchbay.conversation.questions')
local runs = require('patchbay.runs')
local server = require('patchbay.server')
local stream = require('patchbay.conversation.stream')
local windows = require('patchbay.windows')

local M = {}

M.conversation = nil ---@type string?
M.kind = 'edit' ---@type 'edit'|'ask'

---What goes with the next prompt, and only with that one.
---@type { uri?: string, range?: lsp.Range, attach?: string[], backend?: string, model?: string }
M.extras = {}

---@return patchbay.Run[]
function M.turns()
  return runs.where(function(run) return run.conversation == M.conversation and not run.rewound end)
end

---@return patchbay.Run?
function M.running()
  return vim.iter(M.turns()):find(function(run) return run.status == 'running' end)
end

---The run of this conversation that waits for an answer. It may be a part of a race or a team.
---@return patchbay.Run?
function M.asking()
  local running = M.running()
  return running
    and runs.where(function(run) return run.question and (run.id == running.id or run.parent == running.id) end)[1]
end

---@param summary { id: string, runs: string[] }
function M.take_up(summary)
  for _, id in ipairs(summary.runs) do
    runs.fetch({ id = id })
  end
  M.conversation = summary.id
end

---Returns whether the lines could be taken.
---@param first integer
---@param last integer
function M.select_lines(first, last)
  if not server.holds_file(vim.api.nvim_get_current_buf()) then
    return notices.fail('Save this buffer first, so that its lines have a place in the project.')
  end
  M.extras.uri = vim.uri_from_bufnr(0)
  M.extras.range = { start = { line = first - 1, character = 0 }, ['end'] = { line = last, character = 0 } }
  return true
end

---Start a run, with the extras. If the server refuses it, they are kept.
---@param command string
---@param argument table
---@return patchbay.Run?
function M.start(command, argument)
  local run = server.call(command, vim.tbl_extend('keep', argument, M.extras, { uri = windows.uri() }))
  if run then
    M.extras, M.conversation = {}, run.conversation
  end
  return run
end

---@param words string
---@param id? string
function M.steer(words, id)
  local run = server.call('steer', { id = id, uri = windows.uri(), text = words })
  if not run or run.error then return false end
  local turn = runs.get(run.id)
  local is_noted = turn and vim.iter(turn.dialogue):any(function(remark) return remark.text == words end)
  if run.id == id and not is_noted then stream.add(run.id, { kind = 'user', text = words, is_unconfirmed = true }) end
  M.conversation = run.conversation
  return true
end

---Words answer an open question, steer a running agent, or else are the next turn. Returns whether they were taken.
---@param words string
function M.say(words)
  local asking, running, first = M.asking(), M.running(), M.turns()[1]
  if asking then return questions.answer(asking, words) end
  if running then return M.steer(words, running.id) end
  local argument = { prompt = words, conversation = first and first.conversation }
  if first and not vim.startswith(vim.fn.resolve(vim.uri_to_fname(windows.uri())), first.project .. '/') then
    argument.uri = M.extras.uri or vim.uri_from_fname(first.project)
  end
  return M.start(M.kind, argument) ~= nil
end

---The project of the conversation, or else of the user's file.
function M.root()
  local first, here = M.turns()[1], vim.uri_to_fname(windows.uri())
  return first and first.project or vim.fs.root(here, '.git') or vim.fn.getcwd()
end

return M
