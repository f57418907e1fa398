-- Completing `@path`, and the agent's own `/commands`.
local M = {}

local MOST_OFFERED, MOST_WALKED = 50, 20000
local listed = { root = nil, at = 0, files = {} } ---@type { root: string?, at: integer, files: string[] }

---@param root string
local function files_in(root)
  if listed.root == root and os.time() - listed.at < 10 then return listed.files end
  local command = { 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard' }
  local has_git, git = pcall(vim.system, command, { cwd = root })
  local done, files = has_git and git:wait(3000), {}
  if done and done.code == 0 then
    files = vim.split(done.stdout, '\0', { plain = true, trimempty = true })
  else
    for name, kind in vim.fs.dir(root, { depth = 6, skip = function(folder) return not folder:match('%f[^%z/]%.') end }) do
      if #files == MOST_WALKED then break end
      if kind == 'file' then files[#files + 1] = name end
    end
  end
  listed = { root = root, at = os.time(), files = files }
  return files
end

---@param typed string With its `@`.
---@param root string
---@return string[]
function M.mentions(typed, root)
  local files, start = files_in(root), typed:gsub('^@"?', '')
  files = start == '' and vim.list_slice(files, 1, MOST_OFFERED) or vim.fn.matchfuzzy(files, start)
  local function mention(file) return (file:find('%s') and '@"%s"' or '@%s'):format(file) end
  return vim.tbl_map(mention, vim.list_slice(files, 1, MOST_OFFERED))
end

---For 'omnifunc'.
---@param finds_start integer
---@param typed string
---@param root string
---@param commands string[]
function M.complete(finds_start, typed, root, commands)
  if finds_start == 1 then
    local before = vim.api.nvim_get_current_line():sub(1, vim.fn.col('.') - 1)
    local start = before:find('%f[%S]@%S*$') or vim.fn.line('.') == 1 and before:find('^/%S*$')
    return start and start - 1 or -3
  end
  local found = vim.startswith(typed, '@') and M.mentions(typed, root)
    or vim
      .iter(commands)
      :map(function(name) return '/' .. name end)
      :filter(function(word) return vim.startswith(word, typed) end)
      :totable()
  return { words = vim.tbl_map(function(word) return { word = word, equal = 1 } end, found), refresh = 'always' }
end

return M
