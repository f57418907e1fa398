-- Where the user works, as against the plug-in's own side windows.
local server = require('patchbay.server')

local M = {}

---@param window integer
local function is_for_code(window)
  local buffer = vim.api.nvim_win_get_buf(window)
  local is_special = vim.bo[buffer].buftype ~= '' and not vim.b[buffer].patchbay_page
  return vim.api.nvim_win_get_config(window).relative == '' and not vim.wo[window].winfixbuf and not is_special
end

---@return integer?
local function code_window()
  local likely = { vim.api.nvim_get_current_win(), vim.fn.win_getid(vim.fn.winnr('#')) }
  return vim.iter(vim.list_extend(likely, vim.api.nvim_tabpage_list_wins(0))):find(is_for_code)
end

---Show the buffer below the user's code, and go there.
---@param buffer integer
function M.split(buffer)
  vim.cmd.stopinsert()
  if vim.fn.win_gotoid(vim.fn.bufwinid(buffer)) == 1 then return end
  vim.api.nvim_open_win(buffer, true, { split = 'below', win = code_window() or -1 })
end

---Show the buffer where the user's code is, and go there.
---@param buffer integer
function M.show(buffer)
  local window = code_window() or vim.api.nvim_open_win(buffer, false, { split = 'left', win = -1 })
  vim.api.nvim_set_current_win(window)
  vim.cmd.stopinsert()
  local present = vim.api.nvim_get_current_buf()
  if present == buffer then return end
  if not vim.b[present].patchbay_page then vim.w.patchbay_came_from = present end
  vim.cmd("normal! m'")
  vim.cmd('silent hide buffer ' .. buffer)
end

---By number, because a model may have chosen the name.
---@param file string
function M.show_file(file)
  local buffer = vim.fn.bufadd(vim.fn.fnamemodify(file, ':.'))
  vim.bo[buffer].buflisted = true
  M.show(buffer)
end

---Back from a page, to what the window showed before.
function M.leave_page()
  local before = vim.w.patchbay_came_from
  vim.cmd(before and vim.api.nvim_buf_is_valid(before) and 'silent buffer ' .. before or 'enew')
end

---For work that takes a while. Returns what tells, once, whether the user has pressed a key or moved since.
---@return fun(): boolean
function M.watch_user()
  local function position() return { vim.api.nvim_get_current_win(), vim.api.nvim_get_mode().mode } end
  local before, has_typed = position(), false
  local listener = vim.on_key(function(_, typed) has_typed = has_typed or typed ~= '' end)
  return function()
    vim.on_key(nil, listener)
    return has_typed or not vim.deep_equal(position(), before)
  end
end

---The file that the user works on, if any.
---@return integer?
function M.file_buffer()
  local window = code_window()
  local buffer = window and vim.api.nvim_win_get_buf(window)
  if window and vim.b[buffer].patchbay_page then buffer = vim.w[window].patchbay_came_from end
  local is_file = buffer and server.holds_file(buffer)
  return is_file and not vim.api.nvim_buf_get_name(buffer --[[@as integer]]):find('/.git/', 1, true) and buffer or nil
end

---Of that file, or else of the folder by which the server finds the project.
function M.uri()
  local buffer = M.file_buffer()
  if buffer then return vim.uri_from_bufnr(buffer) end
  return vim.uri_from_fname(vim.api.nvim_buf_get_name(0):match('^(/.*)/%.git/[^/]+$') or vim.fn.getcwd())
end

return M
