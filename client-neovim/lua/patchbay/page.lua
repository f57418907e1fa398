-- Buffers that the plug-in writes. What a row does is kept beside its text, so a model's words cannot forge a button.
local text = require('patchbay.text')
local windows = require('patchbay.windows')

local M = {}

---@class patchbay.Row
---@field text string
---@field highlight? string
---@field press? fun() What Enter does there.
---@field is_button? boolean
---@field about? any What the page's own keys act on there.

local namespace = vim.api.nvim_create_namespace('patchbay.page')
local contents = {} ---@type table<integer, patchbay.Row[]>

vim.api.nvim_set_decoration_provider(namespace, {
  on_win = function(_, _, buffer, top, bottom)
    local rows = contents[buffer]
    for row = top, rows and math.min(bottom, #rows - 1) or -1 do
      local mark = { end_row = row + 1, hl_group = rows[row + 1].highlight, hl_eol = true, ephemeral = true }
      if mark.hl_group then vim.api.nvim_buf_set_extmark(buffer, namespace, row, 0, mark) end
    end
    return false
  end,
})

---@param name string
---@return integer?
function M.find(name)
  return vim
    .iter(vim.api.nvim_list_bufs())
    :find(function(buffer) return vim.api.nvim_buf_get_name(buffer) == 'patchbay://' .. name end)
end

---An empty buffer that is no file, and whose text cannot set options.
---@param name string
function M.scratch(name)
  local former = M.find(name)
  if former then vim.api.nvim_buf_delete(former, { force = true }) end
  local buffer = vim.api.nvim_create_buf(false, true)
  vim.bo[buffer].modeline = false
  vim.api.nvim_buf_set_name(buffer, 'patchbay://' .. name)
  return buffer
end

---@param buffer integer
---@param key string
---@param description string
---@param action fun()
function M.map(buffer, key, description, action)
  vim.keymap.set('n', key, action, { buffer = buffer, desc = description, nowait = true })
end

---@param buffer integer
---@return patchbay.Row[]
function M.rows(buffer) return contents[buffer] or {} end

---@return patchbay.Row
function M.row_at_cursor() return M.rows(vim.api.nvim_get_current_buf())[vim.fn.line('.')] or { text = '' } end

---@param step 1|-1
local function go_to_button(step)
  local rows = M.rows(vim.api.nvim_get_current_buf())
  for distance = 1, #rows do
    local line = (vim.fn.line('.') - 1 + step * distance) % #rows + 1
    if rows[line].is_button then return vim.api.nvim_win_set_cursor(0, { line, 0 }) end
  end
end

---Only the rows that differ are written, which keeps the cursor and costs little while an answer streams.
---@param buffer integer
---@param rows patchbay.Row[]
function M.fill(buffer, rows)
  local old = M.rows(buffer)
  local function is_same(one, other) return one.text == other.text and one.highlight == other.highlight end
  local shared, head, tail = math.min(#old, #rows), 0, 0
  while head < shared and is_same(old[head + 1], rows[head + 1]) do
    head = head + 1
  end
  while head + tail < shared and is_same(old[#old - tail], rows[#rows - tail]) do
    tail = tail + 1
  end
  contents[buffer] = rows
  if head == #old and head == #rows then return end
  local lines = vim.tbl_map(function(row) return row.text end, vim.list_slice(rows, head + 1, #rows - tail))
  vim.bo[buffer].modifiable = true
  vim.api.nvim_buf_set_lines(buffer, head, -1 - tail, false, lines)
  vim.bo[buffer].modifiable = false
end

---The page of that name, made if need be.
---@param name string
---@return integer buffer, boolean is_new
function M.named(name)
  local buffer = M.find(name)
  if buffer and contents[buffer] then return buffer, false end
  buffer = M.scratch(name)
  contents[buffer], vim.bo[buffer].undolevels, vim.bo[buffer].modifiable = {}, -1, false
  vim.api.nvim_create_autocmd('BufUnload', { buffer = buffer, callback = function() contents[buffer] = nil end })
  M.map(buffer, '<Tab>', 'Next button', function() go_to_button(1) end)
  M.map(buffer, '<S-Tab>', 'Previous button', function() go_to_button(-1) end)
  M.map(buffer, '<CR>', 'Press', function()
    local press = M.row_at_cursor().press
    if press then press() end
  end)
  return buffer, true
end

---Show the rows in place of the user's code, until `q`.
---@param name string
---@param rows patchbay.Row[]
function M.open(name, rows)
  local buffer = M.named(name)
  vim.b[buffer].patchbay_page, vim.bo[buffer].bufhidden = true, 'wipe'
  M.map(buffer, 'q', 'Close', windows.leave_page)
  M.fill(buffer, rows)
  windows.show(buffer)
  M.plain_window(0)
  return buffer
end

---Nothing may be folded, concealed or past the edge. With 'smoothscroll', Neovim can leave the last line out of sight.
---@param window integer
function M.plain_window(window)
  -- stylua: ignore
  local options = {
    wrap = true, linebreak = true, breakindent = true, conceallevel = 0, foldenable = false, spell = false,
    number = false, relativenumber = false, signcolumn = 'no', list = false, colorcolumn = '', smoothscroll = false,
  }
  for name, value in pairs(options) do
    vim.api.nvim_set_option_value(name, value, { win = window, scope = 'local' })
  end
end

---@param rows patchbay.Row[]
---@param words string
---@param highlight? string
---@param indent? string
function M.add(rows, words, highlight, indent)
  for _, line in ipairs(words == '' and { '' } or text.lines(words)) do
    rows[#rows + 1] = { text = (indent or '') .. line, highlight = highlight }
  end
  return rows
end

local DIFF_HIGHLIGHTS = { ['+'] = 'PatchbayAdded', ['-'] = 'PatchbayRemoved', ['@'] = 'PatchbayHint' }

---@param rows patchbay.Row[]
---@param patch string
function M.add_patch(rows, patch)
  local is_header = false
  for _, line in ipairs(text.lines(patch)) do
    is_header = vim.startswith(line, 'diff --git ') or is_header and not vim.startswith(line, '@@')
    rows[#rows + 1] = { text = line, highlight = is_header and 'PatchbayHint' or DIFF_HIGHLIGHTS[line:sub(1, 1)] }
  end
  return rows
end

---The server's Markdown, without its marks.
---@param rows patchbay.Row[]
---@param markdown string
function M.add_report(rows, markdown)
  for _, line in ipairs(text.lines(markdown)) do
    local heading, name, state, rest = line:match('^#+ (.*)'), line:match('^| (.-) | (.-) | (.*) |$')
    local plain = heading or name and ('%-15s %-6s %s'):format(name, state, rest) or line:gsub('%*%*', '')
    if not line:match('^|%-') then M.add(rows, (plain:gsub('\\(%p)', '%1')), heading and 'PatchbayHeading') end
  end
  return rows
end

---@param label string
---@param press fun()
---@return patchbay.Row
function M.button(label, press)
  return { text = '  ▸ ' .. text.visible(label), highlight = 'PatchbayButton', press = press, is_button = true }
end

---A split in which the user edits a text. `:write` hands its lines to `take`, which says whether it took them.
---@param name string
---@param lines string[]
---@param hint string
---@param take fun(lines: string[]): boolean
function M.edit(name, lines, hint, take)
  local buffer = M.find(name)
  if not (buffer and vim.bo[buffer].modified) then -- What was typed and not yet written stays.
    local fresh = M.scratch(name)
    vim.bo[fresh].undolevels = -1
    vim.api.nvim_buf_set_lines(fresh, 0, -1, true, lines)
    vim.bo[fresh].undolevels = vim.go.undolevels
    vim.bo[fresh].buftype, vim.bo[fresh].modified = 'acwrite', false
    vim.api.nvim_create_autocmd('BufWriteCmd', {
      buffer = fresh,
      callback = function() vim.bo[fresh].modified = not take(vim.api.nvim_buf_get_lines(fresh, 0, -1, true)) end,
    })
    buffer = fresh
  end
  windows.split(buffer --[[@as integer]])
  vim.wo[0][0].winbar = ' %<' .. text.for_status_line(text.visible(hint))
  return buffer
end

return M
