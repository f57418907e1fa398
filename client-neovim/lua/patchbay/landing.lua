-- Taking the server's edits, and saving the files that were clean before them. Unsaved work is never saved.
local notices = require('patchbay.notices')
local runs = require('patchbay.runs')
local server = require('patchbay.server')
local timing = require('patchbay.timing')

local M = {}

---The buffers whose only unsaved change is ours, each with the tick that we left.
local ours = {} ---@type table<integer, integer>

---@param buffer integer
local function is_ours(buffer)
  return vim.api.nvim_buf_is_loaded(buffer) and ours[buffer] == vim.api.nvim_buf_get_changedtick(buffer)
end

---Neovim would close them with the buffer.
---@param buffer integer
local function keep_windows_of(buffer)
  for _, window in ipairs(vim.fn.win_findbuf(buffer)) do
    vim.fn.win_execute(window, 'hide enew')
  end
end

---Returns the reason for a refusal.
---@param change table
---@param encoding 'utf-8'|'utf-16'|'utf-32'
---@return string?
local function apply(change, encoding)
  if change.kind == 'delete' then keep_windows_of(vim.uri_to_bufnr(change.uri)) end
  if change.kind then return vim.lsp.util.apply_workspace_edit({ documentChanges = { change } }, encoding) end
  local buffer, version = vim.uri_to_bufnr(change.textDocument.uri), change.textDocument.version
  vim.fn.bufload(buffer)
  server.report_open_files()
  -- Neovim's own handler would skip a stale edit and report success.
  local is_stale = version and version ~= vim.lsp.util.buf_versions[buffer] or not version and vim.bo[buffer].modified
  if is_stale then return 'the buffer has a newer version' end
  local was_clean = not vim.bo[buffer].modified or is_ours(buffer)
  vim.lsp.util.apply_text_edits(change.edits, buffer, encoding)
  ours[buffer] = was_clean and vim.api.nvim_buf_get_changedtick(buffer) or nil
end

---@param params lsp.ApplyWorkspaceEditParams
---@param encoding 'utf-8'|'utf-16'|'utf-32'
---@return lsp.ApplyWorkspaceEditResult
function M.apply_edit(params, encoding)
  for _, change in ipairs(params.edit.documentChanges or {}) do
    local _, refusal = pcall(apply, change, encoding)
    if refusal then return { applied = false, failureReason = refusal } end
  end
  return { applied = true }
end

---@param buffer integer
local function save(buffer)
  local fixes_end = vim.bo[buffer].fixendofline
  vim.bo[buffer].fixendofline = false -- A last line end that nobody proposed would be a change of ours.
  local is_saved, cause = pcall(vim.api.nvim_buf_call, buffer, function() vim.cmd('silent update') end)
  vim.bo[buffer].fixendofline = fixes_end
  if not is_saved then notices.fail(('Cannot save %s: %s'):format(vim.fn.bufname(buffer), cause)) end
end

---@param is_due fun(file: string): boolean?
local function save_where(is_due)
  for _, buffer in ipairs(vim.tbl_keys(ours)) do
    if not is_ours(buffer) then
      ours[buffer] = nil
    elseif is_due(vim.fn.resolve(vim.api.nvim_buf_get_name(buffer))) then
      ours[buffer] = nil
      save(buffer)
    end
  end
end

---Only once the server has recorded the landing, or a formatter that runs on save would pass for part of it. And only
---after a file's last hunk, or that formatter would put the others in conflict. Tried lines are for the running app.
---@param run patchbay.Run
---@param is_trial boolean? It is being tried, or was until now.
function M.settle(run, is_trial)
  if #run.hunks == 0 or not next(ours) then return end
  local is_decided = {}
  for _, path in ipairs(run.files_changed) do
    is_decided[vim.fs.joinpath(run.project, path)] = true
  end
  for _, hunk in ipairs(runs.is_open(run) and not is_trial and runs.undecided(run) or {}) do
    is_decided[runs.file_of(run, hunk)] = false
  end
  timing.undisturbed(function()
    save_where(function(file) return is_decided[file] end)
  end)
end

---A terminal or another editor lands in the saved file, unless a buffer has unsaved text.
---@param run patchbay.Run
---@param is_trial boolean?
function M.reread(run, is_trial)
  if not (run.commit or run.status == 'applied' or is_trial) then return end
  timing.undisturbed(function()
    for _, buffer in ipairs(vim.api.nvim_list_bufs()) do
      local path = vim.fs.relpath(run.project, vim.fn.resolve(vim.api.nvim_buf_get_name(buffer)))
      local is_clean = server.holds_file(buffer) and not vim.bo[buffer].modified and vim.o.autoread
      if is_clean and vim.list_contains(run.files_changed, path) and vim.uv.fs_stat(run.project .. '/' .. path) then
        vim.cmd('silent! checktime ' .. buffer)
      end
    end
  end)
end

function M.save_all()
  timing.undisturbed(function()
    save_where(function() return true end)
  end)
end

return M
