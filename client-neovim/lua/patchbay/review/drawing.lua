-- A hunk in the user's own buffer: the lines that would go are coloured, and those that would come are virtual.
local comments = require('patchbay.review.comments')
local keys = require('patchbay.keys')
local runs = require('patchbay.runs')
local summary = require('patchbay.review.summary')
local text = require('patchbay.text')
local words = require('patchbay.words')

local M = {}

local MOST_LINES, MOST_CAUTIONS = 300, 6
local namespace = vim.api.nvim_create_namespace('patchbay.review')

---The bytes of `new` that are not in `old`, from zero and end exclusive. Nil if the two have little in common.
---@param old string
---@param new string
---@return integer? from, integer? to
local function changed_part(old, new)
  local shared, head, tail = math.min(#old, #new), 0, 0
  while head < shared and old:byte(head + 1) == new:byte(head + 1) do
    head = head + 1
  end
  head = #new:sub(1, head):gsub('[%w_\128-\255]+$', '')
  while head + tail < shared and old:byte(#old - tail) == new:byte(#new - tail) do
    tail = tail + 1
  end
  tail = #new:sub(#new - tail + 1):gsub('^[%w_\128-\255]+', '')
  if #vim.trim(new:sub(1, head)) + tail > 0 then return head, #new - tail end
end

---Neovim does not wrap virtual lines, and would hide what lies past the edge.
---@param hunk patchbay.Hunk
---@param width integer
---@param tab_width integer
local function added_lines(hunk, width, tab_width)
  local old, new, drawn = text.lines(hunk.old_text), text.lines(hunk.new_text), {}
  for number, line in ipairs(vim.list_slice(new, 1, MOST_LINES)) do
    line = text.without_tabs(line, tab_width)
    local from, to
    if #old == #new then
      from, to = changed_part(text.without_tabs(old[number], tab_width), line)
    end
    local passed = 0
    for _, piece in ipairs(text.wrapped(line, width)) do
      local first, last = math.max(0, (from or 0) - passed), math.max(0, (to or 0) - passed)
      drawn[#drawn + 1] = {
        { piece:sub(1, first), 'PatchbayAdded' },
        { piece:sub(first + 1, last), 'PatchbayAddedWord' },
        { piece:sub(last + 1) .. (' '):rep(width - vim.api.nvim_strwidth(piece)), 'PatchbayAdded' },
      }
      passed = passed + #piece
    end
  end
  return drawn, #new > MOST_LINES
end

---A comment is drawn at the last hunk that begins at its line or above it.
---@param place patchbay.Place
---@param places patchbay.Place[]
---@return patchbay.Row[]
local function comments_at(place, places)
  local rows = {}
  for _, comment in ipairs(comments.of(place.run.id)) do
    local function is_above(other) return runs.proposed_line(other.run, other.hunk) <= comment.line end
    if comment.path == place.hunk.path and (vim.iter(places):rfind(is_above) or places[1]) == place then
      rows[#rows + 1] = { text = summary.comment(comment), highlight = 'PatchbayComment' }
    end
  end
  return rows
end

---@param place patchbay.Place
---@param places patchbay.Place[]
---@param is_current boolean
---@return patchbay.Row[]
local function notes_of(place, places, is_current)
  local run, hunk = place.run, place.hunk
  local rows, whole = comments_at(place, places), words.whole_file(run, hunk)
  local function add(said, highlight) rows[#rows + 1] = { text = said, highlight = highlight } end
  if whole then add(whole, 'PatchbayWarning') end
  if place.is_partial then add(('%s shows all of it.'):format(keys.name('show')), 'PatchbayWarning') end
  if hunk.state == 'conflict' then add('Conflict: you have changed these lines too.', 'PatchbayFailed') end
  if not is_current then
    local warnings = #run.warnings > 0 and words.count(#run.warnings, 'warning')
    add(words.joined(summary.rank(run, hunk), (words.verdict(run)), warnings), 'PatchbayHint')
    return rows
  end
  add(words.joined(summary.rank(run, hunk), run.backend, text.brief(run.prompt, 40)), 'PatchbayHeading')
  local cautions = words.cautions(run)
  vim.list_extend(rows, cautions, 1, MOST_CAUTIONS)
  if #cautions > MOST_CAUTIONS then add(('%s shows more.'):format(keys.name('show')), 'PatchbayWarning') end
  return vim.list_extend(rows, summary.next_steps(run))
end

---@param buffer integer
local function narrowest_width(buffer)
  local width = vim.o.columns
  for _, window in ipairs(vim.fn.win_findbuf(buffer)) do
    local sizes = vim.fn.getwininfo(window)[1]
    width = math.min(width, sizes.width - sizes.textoff)
  end
  return math.max(width, 8)
end

---Also notes in each place how many rows were drawn there, and whether they show the whole hunk.
---@param buffer integer
---@param places patchbay.Place[]
---@param current? patchbay.Place
function M.draw(buffer, places, current)
  vim.api.nvim_buf_clear_namespace(buffer, namespace, 0, -1)
  local width, line_count = narrowest_width(buffer), vim.api.nvim_buf_line_count(buffer)
  for _, place in ipairs(places) do
    local hunk, lines = place.hunk, {}
    place.is_partial = hunk.kind ~= 'delete' and hunk.kind ~= 'mode'
    if hunk.kind == 'text' then
      lines, place.is_partial = added_lines(hunk, width, vim.bo[buffer].tabstop)
    end
    for _, note in ipairs(notes_of(place, places, place == current)) do
      for _, piece in ipairs(text.wrapped(text.without_tabs(note.text, 4), width - 2, true)) do
        lines[#lines + 1] = { { place == current and '┃ ' or '│ ', 'PatchbayHint' }, { piece, note.highlight } }
      end
    end
    place.virtual_rows = #lines
    if place.removes or hunk.kind == 'delete' then
      local mark = { hl_group = 'PatchbayRemoved', hl_eol = true, strict = false }
      mark.end_row = place.removes and place.last or line_count
      vim.api.nvim_buf_set_extmark(buffer, namespace, place.first - 1, 0, mark)
    end
    local mark = { virt_lines = lines, virt_lines_above = place.is_above, strict = false }
    vim.api.nvim_buf_set_extmark(buffer, namespace, place.last - 1, 0, mark)
  end
end

---Neovim shows what is drawn above the first line only once the window is scrolled up to it.
---@param buffer integer
---@param place patchbay.Place
function M.scroll_to_top(buffer, place)
  for _, window in ipairs(vim.fn.win_findbuf(buffer)) do
    vim.api.nvim_win_call(window, function()
      local fits = vim.fn.winline() + place.virtual_rows <= vim.fn.winheight(0)
      if vim.fn.line('w0') == 1 and fits then vim.fn.winrestview({ topfill = place.virtual_rows }) end
    end)
  end
end

return M
