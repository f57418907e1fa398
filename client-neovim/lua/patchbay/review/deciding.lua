-- Accepting and rejecting the hunk that the user is looking at.
local diff = require('patchbay.review.diff')
local moving = require('patchbay.review.moving')
local notices = require('patchbay.notices')
local places = require('patchbay.review.places')
local runs = require('patchbay.runs')
local server = require('patchbay.server')
local windows = require('patchbay.windows')
local words = require('patchbay.words')

local M = {}

local rejections = {} ---@type { id: string, hunks: integer[] }[]
local is_deciding = false

---The run that the current buffer shows.
---@return string?
function M.run_here()
  local buffer = vim.api.nvim_get_current_buf()
  local view, place = diff.view_in(buffer), places.of(buffer)[1]
  return view and view.run or place and place.run.id
end

---The run here, or else the one that the server takes to be meant.
---@param more? table
function M.argument(more) return vim.tbl_extend('keep', more or {}, { id = M.run_here(), uri = windows.uri() }) end

---The hunk at the cursor, if it is all on screen. If not, this brings one there and returns nothing.
---@return patchbay.Place?
local function place_in_sight()
  local drawn = places.of(vim.api.nvim_get_current_buf())
  places.fetch()
  local place = places.at_cursor()
  if not place then return moving.step_or_say(1) end
  local was_drawn = vim
    .iter(drawn)
    :any(function(old) return old.run.id == place.run.id and old.hunk.id == place.hunk.id end)
  if was_drawn and moving.is_on_screen(place) then return place end
  moving.reveal(place)
  if not moving.is_on_screen(place) then moving.go_on_page(place.run, place.hunk, place.hunk.path) end
end

local function position() return { vim.api.nvim_get_current_win(), vim.api.nvim_get_mode().mode } end

---@param verb 'accept'|'reject'
function M.decide_hunk(verb)
  local place = not is_deciding and place_in_sight()
  if not place then return end
  local id, before, buffer = place.run.id, position(), vim.api.nvim_get_current_buf()
  local has_typed = false
  local listener = vim.on_key(function(_, typed) has_typed = has_typed or typed ~= '' end)
  is_deciding = true
  server.execute(verb, { id = id, hunks = { place.hunk.id }, wait = true }, function(run)
    is_deciding = false
    vim.on_key(nil, listener)
    if not run or run.error then return end
    if verb == 'reject' then table.insert(rejections, { id = id, hunks = { place.hunk.id } }) end
    -- A user who has gone on to something else is left there.
    if has_typed or not vim.deep_equal(position(), before) or moving.step(1, id) then return end
    local view = vim.api.nvim_get_current_buf() == buffer and diff.view_in(buffer)
    if view and view.path then windows.leave_page() end
  end)
end

---The server has gone, and will not reply.
function M.give_up() is_deciding = false end

---@param verb 'accept'|'reject'
---@param more? table
function M.decide_all(verb, more)
  local undecided = {}
  for _, run in ipairs(runs.where(runs.is_open)) do
    undecided[run.id] = runs.undecided(run)
  end
  server.execute(verb, M.argument(vim.tbl_extend('keep', { wait = true }, more or {})), function(run)
    if verb ~= 'reject' or not run or run.error or not undecided[run.id] then return end
    local hunks = vim
      .iter(undecided[run.id])
      :filter(function(hunk) return hunk.path == (more and more.path or hunk.path) end)
    table.insert(rejections, { id = run.id, hunks = hunks:map(function(hunk) return hunk.id end):totable() })
  end)
end

---@param verb 'accept'|'reject'
function M.decide_file(verb)
  local here = places.fetch()
  local place = places.at_cursor() or not diff.view_in(vim.api.nvim_get_current_buf()) and here[1]
  if not place then return notices.fail('No hunk is here. Go to one of the file first.') end
  M.decide_all(verb, { path = place.hunk.path })
end

---Take back the last rejection, and go to its hunk. Without one of this session, the server chooses.
function M.reopen()
  local last = table.remove(rejections)
  local reply = server.call('reopen', vim.tbl_extend('keep', { wait = true }, last or M.argument()))
  local run = reply and not reply.error and runs.get(reply.id)
  if not run then return end
  local function is_reopened(hunk) return not last or vim.list_contains(last.hunks, hunk.id) end
  local hunk = vim.iter(runs.undecided(run)):find(is_reopened)
  if hunk then moving.go_to(run, hunk) end
end

---@param argument { id?: string, use?: string }
function M.check(argument)
  notices.say('Checking…')
  server.execute('check', M.argument(vim.tbl_extend('keep', { wait = true }, argument)), function(run)
    local verdict, highlight = words.verdict(run or {})
    if verdict and not run.error then notices.say(('The %s.'):format(verdict), highlight) end
  end)
end

return M
