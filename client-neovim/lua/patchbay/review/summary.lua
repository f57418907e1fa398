-- What stands beside a hunk: its rank, the verdict, the warnings and the keys.
local comments = require('patchbay.review.comments')
local keys = require('patchbay.keys')
local text = require('patchbay.text')
local words = require('patchbay.words')

local M = {}

---@param run patchbay.Run
---@param hunk patchbay.Hunk
function M.rank(run, hunk)
  local rank = vim.iter(ipairs(run.hunks)):find(function(_, other) return other.id == hunk.id end)
  return ('hunk %d of %d'):format(rank, #run.hunks)
end

---@param comment patchbay.Comment
function M.comment(comment) return ('You, on line %d: %s'):format(comment.line, text.visible(comment.text)) end

---@param run patchbay.Run
---@return patchbay.Row[]
function M.next_steps(run)
  local rows, waiting = {}, #comments.of(run.id)
  local titles = vim.tbl_map(function(remedy) return remedy.title end, words.remedies(run.problems))
  for _, clash in ipairs(run.clashes) do
    local said = ('It clashes with run %s in %s.'):format(clash.run, text.visible(table.concat(clash.paths, ', ')))
    rows[#rows + 1] = { text = said, highlight = 'PatchbayComment' }
  end
  if #titles > 0 then
    local said = ('%s offers: %s'):format(keys.name('remedies'), text.visible(table.concat(titles, '; ')))
    rows[#rows + 1] = { text = said, highlight = 'PatchbayButton' }
  end
  if waiting > 0 then
    local said = ('%s sends your %s.'):format(keys.name('refine'), words.count(waiting, 'comment'))
    rows[#rows + 1] = { text = said, highlight = 'PatchbayComment' }
  end
  local hints = {
    { 'accept-hunk', 'accept' },
    { 'reject-hunk', 'reject' },
    { 'amend', 'amend' },
    { 'comment', 'comment' },
    { 'next', 'next' },
  }
  rows[#rows + 1] = { text = keys.hints(hints), highlight = 'PatchbayHint' }
  return rows
end

return M
