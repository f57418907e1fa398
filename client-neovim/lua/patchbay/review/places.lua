-- Where the undecided hunks stand in each buffer. For a file the server says so, as it follows the user's typing.
local drawing = require('patchbay.review.drawing')
local runs = require('patchbay.runs')
local server = require('patchbay.server')

local M = {}

---@class patchbay.Place
---@field run patchbay.Run
---@field hunk patchbay.Hunk
---@field first integer Its lines, from one. An insertion has the line that it is drawn at.
---@field last integer
---@field removes? boolean
---@field is_above? boolean It is drawn above the first line of the buffer.
---@field virtual_rows? integer
---@field is_partial? boolean The buffer does not show all of it.

local shown = {} ---@type table<integer, patchbay.Place[]>
local last_visited ---@type { run: string, hunk: integer }?

---By run: the revision that the user has looked at. A repair may have replaced it since.
M.seen = {} ---@type table<string, integer>

---Where several proposals change one file, it shows that of the run which was visited last, or else the newest.
---@param candidates patchbay.Run[]
---@return patchbay.Run?
function M.foremost(candidates)
  local newest
  for _, run in ipairs(candidates) do
    if last_visited and run.id == last_visited.run then return run end
    if not newest or run.started > newest.started then newest = run end
  end
  return newest
end

---@param buffer integer
---@return patchbay.Place[]
function M.of(buffer) return shown[buffer] or {} end

---@param places patchbay.Place[]
---@return patchbay.Place?
local function visited_among(places)
  local visited = last_visited or {}
  return vim.iter(places):find(function(place) return place.run.id == visited.run and place.hunk.id == visited.hunk end)
end

---@param buffer integer
---@param places patchbay.Place[]
function M.set(buffer, places)
  shown[buffer] = #places > 0 and places or nil
  if places[1] then M.seen[places[1].run.id] = M.seen[places[1].run.id] or places[1].run.revision end
  if not server.holds_file(buffer) then return end
  drawing.draw(buffer, places, visited_among(places) or places[1])
  if places[1] and places[1].is_above then drawing.scroll_to_top(buffer, places[1]) end
end

---@param run patchbay.Run
---@param hunk patchbay.Hunk
function M.visit(run, hunk)
  last_visited, M.seen[run.id] = { run = run.id, hunk = hunk.id }, run.revision
end

---@return patchbay.Place?
function M.at_cursor()
  local line = vim.fn.line('.')
  local function holds_cursor(place) return place.first <= line and line <= place.last end
  local here = vim.tbl_filter(holds_cursor, M.of(vim.api.nvim_get_current_buf()))
  return visited_among(here) or here[1]
end

---@param buffer integer
---@param reply { id: string, hunk: integer, start: integer, end: integer }[]
local function take(buffer, reply)
  local candidates, places = {}, {}
  for _, found in ipairs(reply) do
    local run = runs.get(found.id)
    if not run then runs.load({ id = found.id }) end
    if run and runs.is_open(run) then table.insert(candidates, run) end
  end
  local run, hunks, line_count = M.foremost(candidates), {}, vim.api.nvim_buf_line_count(buffer)
  for _, hunk in ipairs(run and runs.undecided(run) or {}) do
    hunks[hunk.id] = hunk
  end
  for _, found in ipairs(reply) do
    local hunk = run and found.id == run.id and hunks[found.hunk]
    if hunk then
      local stop = hunk.kind == 'text' and math.min(found['end'], line_count) or 0
      local removes, last = stop > found.start, math.max(stop, 1)
      local place = { run = run, hunk = hunk, removes = removes, is_above = stop == 0 }
      place.first, place.last = removes and found.start + 1 or last, last
      table.insert(places, place)
    end
  end
  M.set(buffer, places)
end

---Bring the current buffer up to date before a key acts on it.
function M.fetch()
  local buffer = vim.api.nvim_get_current_buf()
  if server.holds_file(buffer) then
    take(buffer, server.fetch('patchbay/places', { uri = vim.uri_from_bufnr(buffer) }) or {})
  end
  return M.of(buffer)
end

---The files that are on screen. Any other is drawn when it gets there.
function M.refresh()
  local is_any_open, asked = #runs.where(runs.is_open) > 0, {}
  for _, window in ipairs(vim.api.nvim_tabpage_list_wins(0)) do
    local buffer = vim.api.nvim_win_get_buf(window)
    if not asked[buffer] and server.holds_file(buffer) and (is_any_open or shown[buffer]) then
      asked[buffer] = vim.api.nvim_buf_get_changedtick(buffer)
      server.request_quietly('patchbay/places', { uri = vim.uri_from_bufnr(buffer) }, function(reply)
        -- After more typing, the marks have moved with it and this reply has not.
        local is_fresh = server.holds_file(buffer) and vim.api.nvim_buf_get_changedtick(buffer) == asked[buffer]
        if is_fresh then take(buffer, reply) end
      end)
    end
  end
end

return M
