-- Comments on lines of a proposal. They are collected, and go back as one refinement.
local drafts = require('patchbay.conversation.drafts')
local runs = require('patchbay.runs')
local text = require('patchbay.text')

local M = {}

---@class patchbay.Comment
---@field path string
---@field line integer Of the proposed text, from one.
---@field text string

local collected = {} ---@type table<string, patchbay.Comment[]>

---@param run string
local function keep(run)
  local record, left = runs.get(run), collected[run] or {}
  if record then
    drafts.exchange(record.conversation, { ['comments/' .. run] = #left > 0 and vim.json.encode(left) or '' })
  end
end

---Those that were written in an earlier editor.
---@param run patchbay.Run
---@param on_found fun()
function M.restore(run, on_found)
  if collected[run.id] then return end
  collected[run.id] = {}
  drafts.exchange(run.conversation, nil, function(texts)
    local stored = texts['comments/' .. run.id]
    if not stored or #M.of(run.id) > 0 then return end
    collected[run.id] = vim.json.decode(stored)
    on_found()
  end)
end

---@param run string
---@return patchbay.Comment[]
function M.of(run) return collected[run] or {} end

---@param run string
---@param path string
---@param line integer
---@return patchbay.Comment?
function M.at(run, path, line)
  return vim.iter(M.of(run)):find(function(comment) return comment.path == path and comment.line == line end)
end

---A line has one comment. Without words, it has none.
---@param run string
---@param comment patchbay.Comment
function M.put(run, comment)
  local former = M.at(run, comment.path, comment.line)
  collected[run] = vim.tbl_filter(function(other) return other ~= former end, M.of(run))
  if vim.trim(comment.text) ~= '' then table.insert(collected[run], comment) end
  keep(run)
end

---An amendment has moved the lines.
---@param run string
---@param path string
---@param old string
---@param new string
function M.follow(run, path, old, new)
  for _, comment in ipairs(M.of(run)) do
    if comment.path == path then comment.line = text.line_in(old, new, comment.line) end
  end
  if #M.of(run) > 0 then keep(run) end
end

---@param run string
function M.clear(run)
  if #M.of(run) == 0 then return end
  collected[run] = {}
  keep(run)
end

return M
