-- Messages and progress, in a corner. On the command line a long one would swallow the user's next key.
local text = require('patchbay.text')

local M = {}

local WIDEST, TALLEST = 70, 12
local window ---@type integer?
local message ---@type { lines: string[], highlight: string }?
local progress = {} ---@type string[]

---Over the oldest words of the conversation if that is open, so that neither the code nor the box is covered.
---@return vim.api.keyset.win_config, integer columns
local function corner()
  for _, other in ipairs(vim.api.nvim_tabpage_list_wins(0)) do
    if vim.bo[vim.api.nvim_win_get_buf(other)].filetype == 'patchbay' then
      local place, columns = vim.api.nvim_win_get_position(other), vim.api.nvim_win_get_width(other)
      return { anchor = 'NE', row = place[1] + 1, col = place[2] + columns }, columns
    end
  end
  return { anchor = 'SE', row = vim.o.lines - vim.o.cmdheight - 1, col = vim.o.columns }, vim.o.columns
end

local function draw()
  if vim.fn.getcmdwintype() ~= '' then return end -- No other window may change while that one is open.
  if window and vim.api.nvim_win_is_valid(window) then vim.api.nvim_win_close(window, true) end
  local place, columns = corner()
  local limit, lines, width = math.max(10, math.min(WIDEST, columns - 2)), {}, 10
  for _, line in ipairs(vim.list_extend(vim.list_slice(progress), message and message.lines or {})) do
    for _, piece in ipairs(text.wrapped(text.without_tabs(line, 4), limit, true)) do
      lines[#lines + 1], width = piece, math.max(width, vim.api.nvim_strwidth(piece))
    end
  end
  if #lines == 0 then return end
  if #lines > TALLEST then
    lines = vim.list_extend(vim.list_slice(lines, 1, TALLEST - 1), { '… :Patchbay messages has the rest.' })
  end
  local buffer = vim.api.nvim_create_buf(false, true)
  vim.bo[buffer].bufhidden, vim.bo[buffer].modeline = 'wipe', false
  vim.api.nvim_buf_set_lines(buffer, 0, -1, true, lines)
  window = vim.api.nvim_open_win(buffer, false, {
    relative = 'editor',
    anchor = place.anchor,
    row = place.row,
    col = place.col,
    width = width,
    height = #lines,
    title = ' Patchbay ',
    border = 'rounded',
    style = 'minimal',
    focusable = false,
    noautocmd = true,
  })
  vim.wo[window].winhighlight = 'FloatBorder:' .. (message and message.highlight or 'FloatBorder')
end

M.history = {} ---@type string[]

---@param words string
---@param highlight? string Of the border.
function M.say(words, highlight)
  local said = { lines = text.lines(words), highlight = highlight or 'FloatBorder' }
  message = said
  table.insert(M.history, words)
  draw()
  vim.defer_fn(function()
    if message == said then M.dismiss() end
  end, math.min(4000 + 50 * #words, 20000))
end

---@param words string
function M.fail(words) M.say(words, 'PatchbayFailed') end

---Whether a message lies over those rows of the current window's part of the screen, which count from one.
---@param first integer
---@param last integer
function M.covers(first, last)
  if not (message and window and vim.api.nvim_win_is_valid(window)) then return false end
  local box, own = vim.fn.getwininfo(window)[1], vim.fn.getwininfo(vim.api.nvim_get_current_win())[1]
  return box.wincol < own.wincol + own.width and box.winrow <= last and first <= box.winrow + box.height + 1
end

function M.dismiss()
  message = nil
  draw()
end

---@param lines string[]
function M.show_progress(lines)
  if vim.deep_equal(lines, progress) then return end
  progress = lines
  draw()
end

return M
