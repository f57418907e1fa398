-- A record in words.
local keys = require('patchbay.keys')
local runs = require('patchbay.runs')
local text = require('patchbay.text')

local M = {}

---@param number integer
---@param noun string
function M.count(number, noun) return ('%d %s%s'):format(number, noun, number == 1 and '' or 's') end

---@param cost? number
function M.money(cost) return cost and ((cost > 0 and cost < 0.1) and '$%.4f' or '$%.2f'):format(cost) or 'cost unknown' end

---@param ... string|false|nil
function M.joined(...)
  local parts = {}
  for index = 1, select('#', ...) do
    parts[#parts + 1] = select(index, ...) or nil
  end
  return table.concat(parts, ' · ')
end

---What the user began that turn with. A refinement's `prompt` is still that of the task.
---@param run patchbay.Run
function M.opening(run)
  local first = run.dialogue[1]
  return first and first.speaker == 'user' and first.text or run.prompt
end

---@param output string
function M.last_line(output) return table.remove(text.lines(vim.trim(output))) or '' end

---@param run patchbay.Run
function M.headline(run)
  local paths = run.files_changed
  if runs.is_open(run) then
    paths = vim.fn.uniq(vim.tbl_map(function(hunk) return hunk.path end, runs.undecided(run))) --[[@as string[] ]]
  end
  local files = #paths == 1 and text.visible(paths[1]) or M.count(#paths, 'file')
  local hunks = M.count(#runs.undecided(run), 'hunk')
  local said = {
    running = run.question and 'waits for your answer' or 'is working',
    proposed = ('proposes %s in %s'):format(hunks, files),
    conflict = ('proposes %s, with a conflict'):format(hunks),
    applied = 'changed ' .. files,
    no_change = 'changed nothing',
    answered = run.job == 'review' and 'has ' .. M.count(#run.findings, 'finding') or 'answered',
    failed = 'failed',
  }
  local status = run.status == 'running' and runs.is_open(run) and not run.question and 'proposed' or run.status
  if said[status] then return ('%s %s'):format(run.backend, said[status]) end
  return ('The run of %s is %s'):format(run.backend, run.rewound and 'rewound' or run.status)
end

---@param run patchbay.Run
---@return string? words, string? highlight
function M.verdict(run)
  local check = run.verification
  if not check then return end
  if check.state == 'running' then return 'check is running', 'PatchbayHint' end
  if check.state == 'not_checked' then return 'check gave no verdict', 'PatchbayWarning' end
  if check.stale then return 'verdict is stale', 'PatchbayWarning' end
  if check.flaky then return 'check is flaky', 'PatchbayWarning' end
  local said = check.passed and 'check passed' or 'check FAILED'
  return said, check.passed and 'PatchbayPassed' or 'PatchbayFailed'
end

---@param problems patchbay.Problem[]
---@return patchbay.Remedy[]
function M.remedies(problems)
  local found = {}
  for _, problem in ipairs(problems) do
    vim.list_extend(found, problem.remedies)
  end
  return found
end

---All that a user should know before accepting.
---@param run patchbay.Run
---@return patchbay.Row[]
function M.cautions(run)
  local rows, check, review = {}, run.verification, run.feedback
  local function add(said, highlight)
    for _, line in ipairs(text.lines(said)) do
      rows[#rows + 1] = { text = line, highlight = highlight }
    end
  end
  if run.error then add(run.error, 'PatchbayFailed') end
  if check then
    local verdict, highlight = M.verdict(run)
    local changed = #check.changed_since > 0 and text.brief(table.concat(check.changed_since, ', '), 60)
    local again = ('%s checks again.'):format(keys.name('check'))
    local more = check.state == 'not_checked' and (': %s %s'):format(text.brief(M.last_line(check.output), 120), again)
      or check.stale and (': %s changed since. %s'):format(changed or 'what would land', again)
      or not check.passed and check.failed_before and ', as it did before the change.'
      or check.tests_fail_without and ', and its new tests fail without the rest of the change.'
      or '.'
    add('The ' .. verdict .. more, highlight)
  end
  if review and review.validity ~= 'unknown' then
    local said = ('The reviewer %s it. %s'):format(review.stop and 'accepts' or 'does not accept', review.feedback)
    add(said, review.stop and 'PatchbayPassed' or 'PatchbayWarning')
  end
  for _, warning in ipairs(run.warnings) do
    add('Warning: ' .. warning, 'PatchbayWarning')
  end
  return rows
end

---What a hunk does to its file as a whole.
---@param run patchbay.Run
---@param hunk patchbay.Hunk
---@return string?
function M.whole_file(run, hunk)
  local said = {
    create = function() return 'New file ' .. hunk.path end,
    delete = function() return 'Deletes ' .. hunk.path end,
    replace = function() return 'Replaces all of ' .. hunk.path end,
    rename = function() return ('Renames %s to %s'):format(hunk.old_text, hunk.path) end,
    mode = function() return ('Changes %s from %s to %s'):format(hunk.path, hunk.old_text, hunk.new_text) end,
  }
  local mark = vim.list_contains(run.ignored, hunk.path) and ', which git ignores' or ''
  return said[hunk.kind] and text.visible(said[hunk.kind]()) .. mark
end

return M
