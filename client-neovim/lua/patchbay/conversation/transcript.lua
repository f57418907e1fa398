-- A conversation as the rows of a page.
local diff = require('patchbay.review.diff')
local keys = require('patchbay.keys')
local moving = require('patchbay.review.moving')
local page = require('patchbay.page')
local places = require('patchbay.review.places')
local questions = require('patchbay.conversation.questions')
local runs = require('patchbay.runs')
local server = require('patchbay.server')
local stream = require('patchbay.conversation.stream')
local text = require('patchbay.text')
local windows = require('patchbay.windows')
local words = require('patchbay.words')

local M = {}

---@class patchbay.TranscriptActions
---@field redraw fun()
---@field carry_out fun(remedy: patchbay.Remedy)

local TODO_MARKS = { pending = '[ ]', in_progress = '[>]', completed = '[x]' }
local WANTS = { permission = 'needs a permission', plan = 'has a plan', choice = 'asks', text = 'asks' }

---For each event, the rows of its whole lines, so that only the end of a growing answer is read again.
---@type table<patchbay.Event, { rows: patchbay.Row[], bytes: integer, is_in_code: boolean }>
local read_so_far = setmetatable({}, { __mode = 'k' })

---@param rows patchbay.Row[]
---@param said string
---@param is_in_code boolean
local function add_markdown(rows, said, is_in_code)
  for _, line in ipairs(text.lines(said)) do
    local is_fence = line:match('^%s*```') ~= nil
    local highlight = is_fence and 'PatchbayHint'
      or is_in_code and 'PatchbayCode'
      or line:match('^#+ ') and 'PatchbayStrong'
    if not line:match('^%s*</?proposed_plan>%s*$') then
      rows[#rows + 1] = { text = line, highlight = highlight or nil }
    end
    is_in_code = is_in_code ~= is_fence
  end
  return is_in_code
end

---@param rows patchbay.Row[]
---@param event patchbay.Event
local function add_event(rows, event)
  if event.kind == 'tool' then return page.add(rows, text.brief(event.text, 160), 'PatchbayHint', '• ') end
  if event.kind == 'check' then return page.add(rows, event.text, 'PatchbayHint', '│ ') end
  if event.kind == 'user' then return page.add(rows, event.text, 'PatchbayUser', '> ') end
  local read = read_so_far[event] or { rows = {}, bytes = 0, is_in_code = false }
  local whole_lines = event.text:sub(read.bytes + 1):match('^.*\n') or ''
  read.bytes, read.is_in_code = read.bytes + #whole_lines, add_markdown(read.rows, whole_lines, read.is_in_code)
  read_so_far[event] = read
  add_markdown(vim.list_extend(rows, read.rows), event.text:sub(read.bytes + 1), read.is_in_code)
end

---@param rows patchbay.Row[]
local function add_gap(rows)
  if #rows > 0 and rows[#rows].text ~= '' then page.add(rows, '') end
  return rows
end

---@param rows patchbay.Row[]
---@param run patchbay.Run
---@param actions patchbay.TranscriptActions
local function add_question(rows, run, actions)
  local question = assert(run.question)
  local edited = questions.edited_plan(question)
  local title = edited and 'The plan as you have edited it' or ('%s %s'):format(run.backend, WANTS[question.kind])
  page.add(add_gap(rows), title .. ':', 'PatchbayWarning')
  page.add(rows, edited or question.text, nil, '┃ ')
  for number, option in ipairs(question.options) do
    local button = page.button(('%d. %s'):format(number, option.label), function() questions.answer(run, option.id) end)
    button.about = 'option'
    rows[#rows + 1] = button
  end
  if question.kind == 'plan' then
    rows[#rows + 1] = page.button('Edit the plan', function() questions.edit_plan(question, actions.redraw) end)
  end
  local how = #question.options > 0 and 'Choose with %s, or send a number or words below.' or 'Answer below (%s).'
  page.add(rows, how:format(keys.name('answer')), 'PatchbayHint')
end

---@param rows patchbay.Row[]
---@param run patchbay.Run
local function add_candidates(rows, run)
  for _, candidate in ipairs(run.kind ~= 'team' and run.candidates or {}) do
    if #candidate.files_changed > 0 and not candidate.chosen and runs.is_open(run) then
      local function show()
        local found = runs.fetch({ id = candidate.id })
        if found then diff.open(found[1]) end
      end
      local function choose()
        places.seen[run.id] = nil -- The user's own choice makes the next revision.
        server.execute(
          'choose',
          { id = candidate.id },
          function(whole) places.seen[run.id] = whole and whole.revision end
        )
      end
      rows[#rows + 1] = page.button('Show the change by ' .. candidate.backend, show)
      rows[#rows + 1] = page.button('Choose the change by ' .. candidate.backend, choose)
    end
  end
end

---@param rows patchbay.Row[]
---@param run patchbay.Run
---@param actions patchbay.TranscriptActions
local function add_outcome(rows, run, actions)
  page.add(add_gap(rows), words.joined(words.headline(run), words.money(run.cost)), 'PatchbayHint')
  vim.list_extend(rows, words.cautions(run))
  for _, finding in ipairs(run.findings) do
    rows[#rows + 1] = page.button(('%s:%d'):format(finding.path, finding.line), function()
      windows.show_file(vim.fs.joinpath(run.project, finding.path))
      vim.fn.cursor(finding.line, 1)
    end)
  end
  if runs.is_open(run) then
    rows[#rows + 1] = page.button('Review it', function() moving.go_to(run, runs.undecided(run)[1]) end)
  end
  if #run.hunks > 0 then rows[#rows + 1] = page.button('Show the diff', function() diff.open(run) end) end
  if vim.iter(run.hunks):any(function(hunk) return hunk.state == 'applied' end) then
    rows[#rows + 1] = page.button('Undo', function() server.execute('undo', { id = run.id }) end)
  end
  add_candidates(rows, run)
  for _, remedy in ipairs(words.remedies(run.problems)) do
    local button = page.button(remedy.title, function() actions.carry_out(remedy) end)
    if remedy.command ~= 'patchbay.show' then rows[#rows + 1] = button end -- The diff has its button.
  end
end

---@param rows patchbay.Row[]
---@param run patchbay.Run
---@param actions patchbay.TranscriptActions
local function add_turn(rows, run, actions)
  page.add(add_gap(rows), 'You', 'PatchbayHeading')
  rows[#rows].about = run
  page.add(rows, words.opening(run), 'PatchbayUser', '> ')
  page.add(add_gap(rows), text.visible(words.joined(run.backend, run.model)), 'PatchbayHeading')
  local events = stream.of(run.id)
  for index, event in ipairs(events) do
    local is_open_plan = index == #events and run.question and run.question.kind == 'plan' -- It follows, with its buttons.
    add_event(
      rows,
      is_open_plan and { kind = event.kind, text = event.text:gsub('<proposed_plan>.*</proposed_plan>', '') } or event
    )
  end
  if run.plan then
    page.add(page.add(add_gap(rows), 'The plan as you approved it:', 'PatchbayStrong'), run.plan, nil, '┃ ')
  end
  if #run.todo > 0 then add_gap(rows) end
  for _, item in ipairs(run.todo) do
    local highlight = item.status == 'completed' and 'PatchbayHint'
      or item.status == 'in_progress' and 'PatchbayStrong'
      or nil
    page.add(rows, ('%s %s'):format(TODO_MARKS[item.status], text.brief(item.text, 200)), highlight)
  end
  if run.status ~= 'running' or #run.hunks > 0 then add_outcome(rows, run, actions) end
  if run.status ~= 'running' then return end
  local asking = runs.where(
    function(other) return other.question and (other.id == run.id or other.parent == run.id) end
  )
  if asking[1] then return add_question(rows, asking[1], actions) end
  page.add(add_gap(rows), text.brief(runs.stages[run.id] or 'Running elsewhere', 200) .. '…', 'PatchbayHint')
end

---@param turns patchbay.Run[]
---@param actions patchbay.TranscriptActions
---@return patchbay.Row[]
function M.rows(turns, actions)
  local rows = {}
  for _, run in ipairs(turns) do
    add_turn(rows, run, actions)
  end
  return rows
end

return M
