-- Changing a proposal: by amending its text, or by comments that go back to the agent.
local comments = require('patchbay.review.comments')
local deciding = require('patchbay.review.deciding')
local diff = require('patchbay.review.diff')
local keys = require('patchbay.keys')
local notices = require('patchbay.notices')
local page = require('patchbay.page')
local places = require('patchbay.review.places')
local runs = require('patchbay.runs')
local server = require('patchbay.server')
local text = require('patchbay.text')

local M = {}

---@class patchbay.ProposedLine
---@field run patchbay.Run
---@field path string
---@field line integer
---@field text string Of the whole file.

---The line of a proposed file that the cursor stands for. If there is none, the user has been told.
---@return patchbay.ProposedLine?
local function line_at_cursor()
  local first, place = places.fetch()[1], places.at_cursor()
  local run, about = runs.get(deciding.run_here()), page.row_at_cursor().about
  local path = about and about.path or place and place.hunk.path or first and first.virtual_rows and first.hunk.path
  if not (run and path) then
    return notices.fail(('No proposal is here. %s goes to the next hunk.'):format(keys.name('next')))
  end
  local contents = diff.contents(run, path)
  if not contents then return end
  if not contents.after then return notices.fail(('The proposal deletes %s, so it has no lines.'):format(path)) end
  local line
  if about then
    line = about.line
  elseif place then
    local last_offset = math.max(0, #text.lines(place.hunk.new_text) - 1)
    line = runs.proposed_line(run, place.hunk) + math.min(vim.fn.line('.') - place.first, last_offset)
  else
    local present = table.concat(vim.api.nvim_buf_get_lines(0, 0, -1, true), '\n') .. '\n'
    line = text.line_in(present, contents.after, vim.fn.line('.'))
  end
  line = math.max(1, math.min(line, #text.lines(contents.after)))
  return { run = run, path = path, line = line, text = contents.after }
end

function M.amend()
  local at = line_at_cursor()
  if not at then return end
  -- With mixed line ends, the carriage returns stay in sight as part of their lines.
  local ending = at.text:find('\r\n') and not ('\n' .. at.text):gsub('\r\n', ''):find('\n', 2) and '\r\n' or '\n'
  local last_ending = (at.text == '' or vim.endswith(at.text, ending)) and ending or ''
  local lines = vim.split(at.text:sub(1, #at.text - #last_ending), ending, { plain = true })
  local hint = ('%s as proposed. :w amends the proposal.'):format(at.path)
  local buffer = page.edit(('proposed/%s/%s'):format(at.run.id, at.path), lines, hint, function(edited)
    local whole = table.concat(edited, ending) .. last_ending
    local run = server.call('amend', { id = at.run.id, path = at.path, text = whole, revision = at.run.revision })
    if not run or run.error then return false end
    comments.follow(run.id, at.path, at.text, whole)
    at.text = whole
    notices.say(('The proposal now has your %s.'):format(at.path))
    return true
  end)
  vim.bo[buffer].filetype = vim.filetype.match({ filename = at.path }) or ''
  vim.fn.cursor(at.line, 1)
  vim.cmd('normal! ^zz')
end

---@param said string
function M.comment(said)
  local at = line_at_cursor()
  if not at then return end
  local function keep(typed)
    if not typed then return end
    comments.put(at.run.id, { path = at.path, line = at.line, text = typed })
    places.refresh()
    diff.refresh(at.run.id)
  end
  if said ~= '' then return keep(said) end
  local former = comments.at(at.run.id, at.path, at.line)
  vim.ui.input({ prompt = ('Comment on line %d: '):format(at.line), default = former and former.text }, keep)
end

---Send the comments and the feedback as one refinement. With neither, ask for feedback.
---@param feedback string
function M.refine(feedback)
  local commented = runs.where(function(run) return #comments.of(run.id) > 0 end)
  local id = deciding.run_here() or #commented > 0 and commented[#commented].id or nil
  local argument = deciding.argument({ id = id, comments = id and comments.of(id) })
  local count = #(argument.comments or {})
  local function send(typed)
    if not typed then return end
    argument.feedback = typed ~= '' and typed or nil
    local run = server.call('refine', argument)
    if not (run and id and count > 0) or run.error then return end
    comments.clear(id)
    places.refresh()
    diff.refresh(id)
  end
  if feedback ~= '' or count > 0 then return send(feedback) end
  vim.ui.input({ prompt = 'What should be different? ' }, send)
end

return M
