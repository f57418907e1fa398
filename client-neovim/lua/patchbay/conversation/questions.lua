-- Answering an agent, and editing the plan that it proposes.
local notices = require('patchbay.notices')
local page = require('patchbay.page')
local server = require('patchbay.server')

local M = {}

---@param question patchbay.Question
local function plan_name(question) return 'plan/' .. question.id end

---The plan as the user has it now, if it has been opened for editing.
---@param question patchbay.Question
---@return string?
function M.edited_plan(question)
  local buffer = question.kind == 'plan' and page.find(plan_name(question))
  if not (buffer and vim.api.nvim_buf_is_loaded(buffer)) then return end
  local edited = table.concat(vim.api.nvim_buf_get_lines(buffer, 0, -1, true), '\n')
  return edited ~= question.text and edited or nil
end

---@param question patchbay.Question
---@param on_write fun()
function M.edit_plan(question, on_write)
  local hint = 'The plan. :wq goes back, and "Carry it out" approves it as it stands here.'
  local buffer = page.edit(plan_name(question), vim.split(question.text, '\n'), hint, function()
    on_write()
    return true
  end)
  vim.bo[buffer].syntax = 'markdown'
end

---@param question patchbay.Question
function M.put_away(question)
  local buffer = page.find(plan_name(question))
  if buffer then vim.api.nvim_buf_delete(buffer, { force = true }) end
end

---`said` is an option's id or number, or else words. Returns whether the answer was taken.
---@param run patchbay.Run
---@param said string
function M.answer(run, said)
  local question = assert(run.question)
  local argument = { id = run.id, question = question.id }
  for number, option in ipairs(question.options) do
    if said == option.id or said == tostring(number) then argument.option = option.id end
  end
  if not argument.option then
    argument.text = said
    argument.option = question.kind == 'plan' and 'reject' or nil -- Words alone would become the plan.
  elseif argument.option == 'approve' then
    argument.text = M.edited_plan(question)
    if argument.text and vim.trim(argument.text) == '' then
      return notices.fail('The plan is empty. Write it, or choose "Not now".')
    end
  end
  local reply = server.call('answer', argument)
  if not reply or reply.error then return false end
  M.put_away(question)
  return true
end

return M
