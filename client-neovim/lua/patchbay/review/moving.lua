-- Going from hunk to hunk, also across files, and knowing whether one is on screen.
local diff = require('patchbay.review.diff')
local notices = require('patchbay.notices')
local places = require('patchbay.review.places')
local runs = require('patchbay.runs')
local windows = require('patchbay.windows')

local M = {}

---@param place patchbay.Place
local function is_end_on_screen(place)
  local window = vim.fn.getwininfo(vim.api.nvim_get_current_win())[1]
  local row = vim.fn.screenpos(0, place.last, math.max(1, vim.fn.col({ place.last, '$' }) - 1)).row
  if not vim.wo.wrap and place.last >= window.topline and place.last <= vim.fn.line('w$') then
    local view = { start_row = window.topline - 1, start_vcol = 0, end_row = place.last - 1 }
    row = window.winrow + window.winbar - 1 + vim.fn.winsaveview().topfill + vim.api.nvim_win_text_height(0, view).all
  end
  local below = not place.is_above and place.virtual_rows or 0
  local is_covered = notices.covers(vim.fn.screenpos(0, place.first, 1).row, row + below)
  return row > 0 and row + below < window.winrow + window.winbar + window.height and not is_covered
end

---On a page, a hunk that is taller than the window counts while the cursor is in it.
---@param place patchbay.Place
function M.is_on_screen(place)
  if place.is_partial or vim.fn.foldclosed(place.first) > 0 or vim.fn.foldclosed(place.last) > 0 then return false end
  if not place.virtual_rows then
    local height = vim.api.nvim_win_text_height(0, { start_row = place.first - 1, end_row = place.last - 1 }).all
    if height + 2 * vim.fn.eval('&scrolloff') >= vim.fn.winheight(0) then return true end
  end
  if place.is_above and vim.fn.winsaveview().topfill < place.virtual_rows then return false end
  return vim.fn.line('w0') <= place.first and is_end_on_screen(place)
end

---@param place patchbay.Place
function M.reveal(place)
  local buffer = vim.api.nvim_get_current_buf()
  notices.dismiss()
  places.visit(place.run, place.hunk)
  places.set(buffer, places.of(buffer))
  vim.cmd("normal! m'")
  vim.cmd(('silent! %d,%dfoldopen!'):format(place.first, place.last))
  vim.fn.cursor(place.first, 1)
  if not M.is_on_screen(place) then vim.cmd('normal! zz') end
  if place.is_above then
    vim.fn.winrestview({ topline = 1, topfill = place.virtual_rows })
  elseif not is_end_on_screen(place) then
    vim.cmd('normal! zt')
  end
  vim.cmd.redraw()
end

---@param hunk patchbay.Hunk
local function reveal_hunk(hunk)
  local place = vim.iter(places.fetch()):find(function(place) return place.hunk.id == hunk.id end)
  if place then M.reveal(place) end
  return place ~= nil
end

---@param run patchbay.Run
---@param hunk patchbay.Hunk
---@param path? string Show only that file.
function M.go_on_page(run, hunk, path)
  diff.open(run, path)
  reveal_hunk(hunk)
end

---In its own file where that can show it, and else on a page.
---@param run patchbay.Run
---@param hunk patchbay.Hunk
function M.go_to(run, hunk)
  local file, view = runs.file_of(run, hunk), diff.view_in(vim.api.nvim_get_current_buf())
  places.visit(run, hunk)
  if view and view.run == run.id and not view.path and reveal_hunk(hunk) then return end
  local fits_a_file = (hunk.kind == 'text' or hunk.kind == 'mode') and not vim.endswith(file, '.ipynb')
  if fits_a_file and vim.uv.fs_stat(file) then
    windows.show_file(file)
    if reveal_hunk(hunk) then return end
  end
  M.go_on_page(run, hunk, hunk.path)
end

---The file that the current buffer is about.
local function present_file()
  local view = diff.view_in(vim.api.nvim_get_current_buf())
  if view and view.path then return vim.fs.joinpath(assert(runs.get(view.run)).project, view.path) end
  return vim.fn.resolve(vim.api.nvim_buf_get_name(0))
end

---@param step 1|-1
---@param only? string A run's id.
local function go_to_other_file(step, only)
  local proposing, here = {}, present_file() ---@type table<string, patchbay.Run[]>, string
  for _, run in ipairs(runs.where(function(run) return runs.is_open(run) and run.id == (only or run.id) end)) do
    for _, hunk in ipairs(runs.undecided(run)) do
      local file = vim.fs.joinpath(run.project, hunk.path)
      proposing[file] = vim.list_extend(proposing[file] or {}, { run })
    end
  end
  local files = vim.tbl_keys(proposing)
  local function precedes(first, second) return first ~= second and (first < second) == (step == 1) end
  table.sort(files, precedes)
  local file = proposing[here] == nil and not only and files[1]
    or vim.iter(files):find(function(file) return precedes(here, file) end)
    or files[1]
  if not file then return false end
  local run = assert(places.foremost(proposing[file]))
  local function is_there(hunk) return vim.fs.joinpath(run.project, hunk.path) == file end
  local hunks = vim.tbl_filter(is_there, runs.undecided(run))
  M.go_to(run, hunks[step == 1 and 1 or #hunks])
  return true
end

---Returns whether there was a hunk to go to.
---@param step 1|-1
---@param only? string Keep to that run, and count a hunk at the cursor as the next.
function M.step(step, only)
  local here, line = places.fetch(), vim.fn.line('.')
  if only and here[1] and here[1].run.id ~= only then here = {} end
  local current, view = not only and places.at_cursor(), diff.view_in(vim.api.nvim_get_current_buf())
  for index = step == 1 and 1 or #here, step == 1 and #here or 1, step do
    local place = here[index]
    local is_ahead = step == 1 and place.last >= line or step == -1 and place.first <= line
    local target = place == current and here[index + step] or not current and is_ahead and place
    if target then return M.reveal(target) or true end
  end
  if view and not view.path then return #here > 0 and (M.reveal(here[step == 1 and 1 or #here]) or true) end
  return go_to_other_file(step, only)
end

---@param step 1|-1
function M.step_or_say(step)
  if #runs.where(runs.is_open) == 0 then runs.fetch({ uri = windows.uri() }) end
  if not M.step(step) then notices.say('No hunk is left to review.') end
end

return M
