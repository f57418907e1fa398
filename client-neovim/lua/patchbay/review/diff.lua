-- A run's change as a page: for hunks that a file cannot show, for an overview, and for runs that are over.
local comments = require('patchbay.review.comments')
local page = require('patchbay.page')
local places = require('patchbay.review.places')
local runs = require('patchbay.runs')
local server = require('patchbay.server')
local summary = require('patchbay.review.summary')
local text = require('patchbay.text')
local windows = require('patchbay.windows')
local words = require('patchbay.words')

local M = {}

local CONTEXT, CHECK_LINES = 3, 20
local STATES = { applied = 'accepted', rejected = 'rejected', conflict = 'CONFLICT with your own change' }

---@class patchbay.DiffView
---@field run string
---@field path? string If it shows only that file.
---@field revision? integer
---@field contents table<string, patchbay.Contents>

local views = {} ---@type table<integer, patchbay.DiffView>

---@param buffer integer
---@return patchbay.DiffView?
function M.view_in(buffer) return views[buffer] end

---@param run patchbay.Run
---@param path string
---@return patchbay.Contents?
function M.contents(run, path) return server.fetch('patchbay/contents', { id = run.id, path = path }) end

---A hunk of text as a block of a unified diff. Its context stops short of its neighbours.
---@param run patchbay.Run
---@param index integer
---@param before string[]
local function block_of(run, index, before)
  local hunk, lines = run.hunks[index], {}
  local old, from, to = text.lines(hunk.old_text), 1, #before
  local previous, following = run.hunks[index - 1], run.hunks[index + 1]
  if previous and previous.path == hunk.path and previous.kind == 'text' then
    from = previous.line + #text.lines(previous.old_text)
  end
  if following and following.path == hunk.path then to = following.line - 1 end
  local above = vim.list_slice(before, math.max(from, hunk.line - CONTEXT), hunk.line - 1)
  local below = vim.list_slice(before, hunk.line + #old, math.min(to, hunk.line + #old + CONTEXT - 1))
  for _, part in ipairs({ { ' ', above }, { '-', old }, { '+', text.lines(hunk.new_text) }, { ' ', below } }) do
    for _, line in ipairs(part[2]) do
      lines[#lines + 1] = part[1] .. line
    end
  end
  return table.concat(lines, '\n'), runs.proposed_line(run, hunk) - #above
end

---@param rows patchbay.Row[]
---@param run patchbay.Run
---@param hunk patchbay.Hunk
---@param patch string
---@param line integer Of the proposed text, at the patch's first row.
local function add_lines(rows, run, hunk, patch, line)
  local function open_file()
    if not vim.uv.fs_stat(runs.file_of(run, hunk)) then return end
    windows.show_file(runs.file_of(run, hunk))
    vim.fn.cursor(hunk.line, 1)
  end
  for _, row in ipairs(page.add_patch({}, patch)) do
    line = tonumber(row.text:match('^@@ %S+ %+(%d+)')) or line
    row.about, row.press = { path = hunk.path, line = math.max(1, line) }, open_file
    rows[#rows + 1] = row
    if row.text:match('^[ +]') then
      local comment = comments.at(run.id, hunk.path, line)
      if comment then page.add(rows, summary.comment(comment), 'PatchbayComment', '┃ ') end
      line = line + 1
    end
  end
end

---@param run patchbay.Run
local function head_of(run)
  local rows = page.add({}, words.joined(words.headline(run), words.money(run.cost)), 'PatchbayHeading')
  page.add(rows, text.brief(run.prompt, 200), 'PatchbayHint')
  vim.list_extend(rows, words.cautions(run))
  if run.verification and run.verification.state == 'failed' then
    local output = page.add({}, run.verification.output, nil, '  ')
    vim.list_extend(rows, output, math.max(1, #output - CHECK_LINES + 1))
  end
  if runs.is_open(run) or #words.remedies(run.problems) > 0 then vim.list_extend(rows, summary.next_steps(run)) end
  if #run.reopenable > 0 then
    local label = run.rewound and 'Bring this proposal back' or 'Reopen the rejected hunks'
    rows[#rows + 1] = page.button(label, function() server.execute('reopen', { id = run.id }) end)
  end
  return rows
end

---@param view patchbay.DiffView
---@param run patchbay.Run
---@return patchbay.Row[], patchbay.Place[]
local function rows_of(view, run)
  local rows, placed, before = head_of(run), {}, {}
  for index, hunk in ipairs(run.hunks) do
    local contents = view.contents[hunk.path]
    if contents then
      local title = words.whole_file(run, hunk) or ('%s:%d'):format(text.visible(hunk.path), hunk.line)
      local highlight = hunk.state == 'conflict' and 'PatchbayFailed' or 'PatchbayHeading'
      page.add(page.add(rows, ''), words.joined(title, summary.rank(run, hunk), STATES[hunk.state]), highlight)
      local first = #rows
      rows[first].about = { path = hunk.path, line = runs.proposed_line(run, hunk) }
      if hunk.kind == 'text' then
        before[hunk.path] = before[hunk.path] or text.lines(contents.before or '')
        add_lines(rows, run, hunk, block_of(run, index, before[hunk.path]))
      elseif hunk.kind ~= 'mode' and (run.hunks[index + 1] or {}).path ~= hunk.path then -- Else its edits follow.
        add_lines(rows, run, hunk, text.unified(contents.before, contents.after), 1)
      end
      if hunk.kind == 'replace' then page.add(rows, ":Patchbay patch shows git's form of it.", 'PatchbayHint') end
      if hunk.state == 'applied' then
        local function undo() server.execute('undo', { id = run.id, hunks = { hunk.id } }) end
        rows[#rows + 1] = page.button('Undo this hunk', undo)
      end
      if runs.is_undecided(hunk) and run.status ~= 'superseded' then
        table.insert(placed, { run = run, hunk = hunk, first = first, last = #rows })
      end
    end
  end
  return rows, placed
end

---@param view patchbay.DiffView
---@param run patchbay.Run
local function read_files(view, run)
  if view.revision == run.revision then return end
  local contents = {}
  for _, hunk in ipairs(run.hunks) do
    if (view.path or hunk.path) == hunk.path and not contents[hunk.path] then
      contents[hunk.path] = M.contents(run, hunk.path)
    end
  end
  view.contents, view.revision = contents, run.revision
end

---@param run patchbay.Run
---@param path? string
function M.open(run, path)
  local view = { run = run.id, path = path, contents = {} }
  read_files(view, run)
  local rows, placed = rows_of(view, run)
  local buffer = page.open(('diff/%s%s'):format(run.id, path and '/' .. path or ''), rows)
  views[buffer], places.seen[run.id] = view, run.revision
  places.set(buffer, placed)
end

---@param id string
function M.refresh(id)
  local run = assert(runs.get(id))
  for buffer, view in pairs(views) do
    if view.run == id and vim.api.nvim_buf_is_loaded(buffer) then read_files(view, run) end
    if not vim.api.nvim_buf_is_loaded(buffer) then
      views[buffer] = nil
    elseif view.run == id then
      local rows, placed = rows_of(view, run)
      page.fill(buffer, rows)
      places.set(buffer, placed)
    end
  end
end

---What this turn has changed in the proposal of the turn before it.
---@param run patchbay.Run
function M.open_news(run)
  local rows = page.add({}, 'What is new since the turn before', 'PatchbayHeading')
  for _, path in ipairs(run.files_changed) do
    local contents = M.contents(run, path) or {}
    local patch = text.unified(contents.earlier or contents.before, contents.after)
    if patch ~= '' then page.add_patch(page.add(page.add(rows, ''), text.visible(path), 'PatchbayHeading'), patch) end
  end
  page.open('news/' .. run.id, #rows > 1 and rows or page.add(rows, 'Nothing.'))
end

return M
