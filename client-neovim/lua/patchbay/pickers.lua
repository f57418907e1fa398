-- Choosing among runs, conversations and backends, through the user's own vim.ui.select.
local diff = require('patchbay.review.diff')
local moving = require('patchbay.review.moving')
local notices = require('patchbay.notices')
local panel = require('patchbay.conversation.panel')
local runs = require('patchbay.runs')
local server = require('patchbay.server')
local talk = require('patchbay.conversation.talk')
local text = require('patchbay.text')
local windows = require('patchbay.windows')
local words = require('patchbay.words')

local M = {}

local MOST_LISTED = 20

---@generic T
---@param what string
---@param items T[]?
---@param describe fun(item: T): string
---@param on_choice fun(item: T)
function M.pick(what, items, describe, on_choice)
  if not items then return end
  if #items == 0 then return notices.say(('There are no %s.'):format(what)) end
  local options = { prompt = ('Patchbay %s:'):format(what), kind = 'patchbay', format_item = describe }
  notices.dismiss()
  vim.ui.select(items, options, function(item)
    if item then on_choice(item) end
  end)
end

---@param time number
local function when(time) return os.date('%d %b %H:%M', math.floor(time)) end

---@param facts string
---@param title string
local function fitted(facts, title) return facts .. text.brief(title, math.max(12, vim.o.columns - #facts - 6)) end

---@param run patchbay.Run
function M.show_conversation(run)
  local listed = server.call('conversations', { uri = vim.uri_from_fname(run.project), limit = 200 }) or {}
  local summary = vim.iter(listed):find(function(each) return each.id == run.conversation end)
  talk.take_up(summary or { id = run.conversation, runs = {} })
  panel.open()
end

---@param run patchbay.Run
local function open(run)
  if runs.is_open(run) then return moving.go_to(run, runs.undecided(run)[1]) end
  if #run.hunks > 0 then return diff.open(run) end
  server.call('show', { id = run.id }) -- It is read now.
  M.show_conversation(run)
end

---@param entry patchbay.InboxEntry
local function attend_to(entry)
  local run = (runs.fetch({ id = entry.run }) or {})[1]
  if not run then return end
  if entry.needs == 'finish' then return vim.cmd.Patchbay('finish') end
  if not run.question then return open(run) end
  M.show_conversation(runs.get(run.parent) or run)
  panel.go_to_question()
end

function M.inbox()
  M.pick('conversations that are at work or need you', server.call('inbox', { uri = windows.uri() }), function(entry)
    local notes = words.joined(entry.title, entry.tried and 'being tried', entry.clashes[1] and 'clashes')
    return fitted(('%-16s %-11s '):format(entry.state, entry.backend), notes)
  end, attend_to)
end

---Each call goes on from the run that is in front.
---@param in_front? string
function M.next_that_needs_me(in_front)
  local entries = server.call('inbox', { uri = windows.uri() })
  local needy = vim.tbl_filter(function(entry) return entry.needs ~= nil end, entries or {})
  if #needy == 0 then return entries and notices.say('Nothing needs you.') end
  local place = vim.iter(ipairs(needy)):find(function(_, entry) return entry.run == in_front end) or 0
  attend_to(needy[place % #needy + 1])
end

function M.runs()
  local listed = runs.fetch({ uri = windows.uri() })
  local wholes = listed and vim.iter(listed):filter(function(run) return not run.parent end):take(MOST_LISTED):totable()
  M.pick('runs', wholes, function(run)
    local status, cost = run.question and 'asks you' or run.status:gsub('_', ' '), run.cost and words.money(run.cost)
    return fitted(('%-11s %8s  %-11s '):format(status, cost or '-', run.backend), words.opening(run))
  end, open)
end

function M.conversations()
  M.pick('conversations', server.call('conversations', { uri = windows.uri(), limit = MOST_LISTED }), function(each)
    local cost = each.cost and words.money(each.cost) or '-'
    return fitted(('%s %8s %8s  '):format(when(each.updated), words.count(#each.runs, 'turn'), cost), each.title)
  end, function(summary)
    talk.take_up(summary)
    panel.write()
  end)
end

---@param on_choice fun(name: string)
function M.backend(on_choice)
  local listed = server.call('listBackends', { uri = windows.uri() })
  local ready = listed and vim.tbl_filter(function(backend) return backend.available end, listed)
  M.pick(
    'backends that are ready',
    ready,
    function(backend) return fitted(('%-14s '):format(backend.name), backend.description) end,
    function(backend) on_choice(backend.name) end
  )
end

return M
