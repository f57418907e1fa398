-- Text from models and files, made fit to be drawn. Nothing in it is hidden or acted on.
local M = {}

---@diagnostic disable-next-line: deprecated
local diff = vim.text.diff or vim.diff -- Neovim 0.11 has only the second.

---Control characters, and those that are invisible or turn the direction of writing, are spelled out.
---@param line string
function M.visible(line)
  if not line:find('[%z\1-\8\10-\31\127\194\226\239]') then return line end
  return (line:gsub('%z', '^@'):gsub('[^\t]+', vim.fn.strtrans))
end

---@param text string
---@return string[]
function M.lines(text)
  local lines = {}
  for line, ending in text:gmatch('([^\n]*)(\n?)') do
    if line ~= '' or ending ~= '' then lines[#lines + 1] = M.visible((line:gsub('\r$', ''))) end
  end
  return lines
end

---@param text string
---@param length integer
function M.brief(text, length)
  local words = M.visible(vim.trim((text:sub(1, length * 8):gsub('%s+', ' '))))
  return vim.fn.strchars(words) <= length and words or vim.fn.strcharpart(words, 0, length - 1) .. '…'
end

---In a status line or a window bar, `%` would start an expression.
---@param text string
function M.for_status_line(text) return (text:gsub('%%', '%%%%')) end

---@param line string
---@param tab_width integer
function M.without_tabs(line, tab_width)
  local column = 0
  return (
    line:gsub('([^\t]*)\t', function(before)
      column = column + vim.api.nvim_strwidth(before)
      local spaces = tab_width - column % tab_width
      column = column + spaces
      return before .. (' '):rep(spaces)
    end)
  )
end

---Pieces that each fit `width` and together are the line. With `at_spaces`, they end between words where they can.
---@param line string
---@param width integer
---@param at_spaces? boolean
---@return string[]
function M.wrapped(line, width, at_spaces)
  if vim.api.nvim_strwidth(line) <= width then return { line } end
  local pieces, piece, used = {}, '', 0
  for character in line:gmatch('.[\128-\191]*') do
    local columns = #character == 1 and 1 or vim.api.nvim_strwidth(character)
    if used + columns > width then
      local kept = at_spaces and (piece:match('^.*%S  ') or piece:match('^.*%S ')) or piece
      pieces[#pieces + 1], piece = kept, piece:sub(#kept + 1)
      used = vim.api.nvim_strwidth(piece)
    end
    piece, used = piece .. character, used + columns
  end
  pieces[#pieces + 1] = piece
  return pieces
end

---The blocks of a unified diff, without a header.
---@param old? string
---@param new? string
function M.unified(old, new)
  return diff(old or '', new or '', { ctxlen = 3 }) --[[@as string]]
end

---Where a line of `old` stands in `new`. Both count from one.
---@param old string
---@param new string
---@param line integer
function M.line_in(old, new, line)
  local edits = diff(old, new, { result_type = 'indices', ignore_cr_at_eol = true }) --[[@as integer[][] ]]
  local shift = 0
  for _, edit in ipairs(edits) do
    local old_first, old_count, new_first, new_count = unpack(edit)
    if line < old_first + (old_count == 0 and 1 or 0) then break end
    if line < old_first + old_count then
      return math.max(1, new_first + math.min(line - old_first, math.max(0, new_count - 1)))
    end
    shift = shift + new_count - old_count
  end
  return math.max(1, math.min(line + shift, #M.lines(new)))
end

return M
