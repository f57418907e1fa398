-- Accepting and rejecting the hunk that the user is looking at.
local diff = require('patchbay.review.diff')
local moving = require('patchbay.review.moving')
local notices = require('patchbay.notices')
local places = require('patchbay.review.places')
local runs = require('patchbay.runs')
local server = require('patchbay.server')
local windows = require('patchbay.windows')

local M = {}

local rejections = {} ---@type { id: string, hunks: integer[] }[]
local is_deciding = false

---The run that the current buffer shows.
---@return string?
function M.run_here()
  local buffer = vim.api.nvim_get_current_buf()
  local named, place = vim.api.nvim_buf_get_name(buffer):match('^patchbay://%a+/(%x+)'), places.of(buffer)[1]
  return runs.get(named) and named or place and place.run.id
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

---With the revision that the user saw. If a repair has replaced that, nothing is decided, and the new one is shown.
---@param verb 'accept'|'reject'
---@param argument table
---@param on_reply fun(run: patchbay.Run?, has_moved_on: boolean) It gets a run only if that was decided.
local function decide(verb, argument, on_reply)
  local has_moved_on = windows.watch_user()
  argument.wait, argument.revision = true, places.seen[argument.id]
  server.execute(verb, argument, function(run)
    local is_away, problem = has_moved_on(), run and run.problems[1]
    if run and problem and problem.code == 'revision_replaced' and not is_away then
      diff.open(runs.get(run.id) or run)
    end
    on_reply(run and not run.error and run or nil, is_away)
  end)
end

---@param verb 'accept'|'reject'
function M.decide_hunk(verb)
  local place = not is_deciding and place_in_sight()
  if not place then return end
  local id, buffer = place.run.id, vim.api.nvim_get_current_buf()
  is_deciding = true
  decide(verb, { id = id, hunks = { place.hunk.id } }, function(run, has_moved_on)
    is_deciding = false
    if not run then return end
    if verb == 'reject' then table.insert(rejections, { id = id, hunks = { place.hunk.id } }) end
    -- A user who has gone on to something else is left there.
    if has_moved_on or moving.step(1, id) then return end
    local view = vim.api.nvim_get_current_buf() == buffer and diff.view_in(buffer)
    if view and view.path then windows.leave_page() end
  end)
end

---The server has gone, and will not reply.
function M.give_up() is_deciding = false end

---@param verb 'accept'|'reject'
---@param more? table
function M.decide_all(verb, more)
  local argument, undecided = M.argument(more), {}
  local here = vim.fn.resolve(vim.uri_to_fname(argument.uri)) .. '/'
  for _, run in ipairs(runs.where(runs.is_open)) do
    undecided[run.id] = runs.undecided(run)
    if not M.run_here() and vim.startswith(here, run.project .. '/') then argument.id = run.id end
  end
  decide(verb, argument, function(run)
    if verb ~= 'reject' or not run or not undecided[run.id] then return end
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
  local here = M.run_here()
  local last = vim.iter(rejections):rfind(function(each) return each.id == (here or each.id) end)
  rejections = vim.tbl_filter(function(each) return each ~= last end, rejections)
  local reply = server.call('reopen', vim.tbl_extend('keep', { wait = true }, last or M.argument()))
  local run = reply and not reply.error and runs.get(reply.id)
  if not run then return end
  local function is_reopened(hunk) return not last or vim.list_contains(last.hunks, hunk.id) end
  local hunk = vim.iter(runs.undecided(run)):find(is_reopened)
  if hunk then moving.go_to(run, hunk) end
end

return M
