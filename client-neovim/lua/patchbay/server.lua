-- The one language server, and the promise to report every open file to it.
local notices = require('patchbay.notices')
local timing = require('patchbay.timing')

local M = {}

local PATIENCE = 30000 -- Milliseconds.

---Neovim 0.12 keeps JSON's nulls, which are true in Lua.
---@generic T
---@param value T
---@return T
function M.without_nulls(value)
  if type(value) ~= 'table' then return value ~= vim.NIL and value or nil end
  for key, item in pairs(value) do
    if item == vim.NIL then value[key] = nil end
    if type(item) == 'table' then M.without_nulls(item) end
  end
  return value
end

---@return vim.lsp.Client?
function M.client() return vim.lsp.get_clients({ name = 'patchbay' })[1] end

---@param buffer integer
function M.holds_file(buffer)
  local name = vim.api.nvim_buf_is_loaded(buffer) and vim.api.nvim_buf_get_name(buffer) or ''
  return name ~= '' and vim.bo[buffer].buftype == '' and not name:match('^%a[%w+.-]+://')
end

---The program, if it cannot be run.
---@return string?
function M.missing_program()
  local command = vim.lsp.config.patchbay.cmd
  return type(command) == 'table' and vim.fn.executable(command[1]) == 0 and command[1] or nil
end

---@param buffer? integer
local function start(buffer)
  local config = vim.deepcopy(assert(vim.lsp.config.patchbay))
  return vim.lsp.start(config, { bufnr = buffer, attach = buffer ~= nil, reuse_client = config.reuse_client })
end

---Some are loaded without autocommands, so this looks at them all.
function M.report_open_files()
  if M.missing_program() then return end
  local client = M.client()
  for _, buffer in ipairs(vim.api.nvim_list_bufs()) do
    if not (client and client.attached_buffers[buffer]) and M.holds_file(buffer) then start(buffer) end
  end
end

---The server, started if need be. If there is none, the user has been told why.
---@return vim.lsp.Client?
function M.connect()
  local missing = M.missing_program()
  if missing then
    local advice = "Install Patchbay, or give its path: require('patchbay').setup({ cmd = { PATH, 'serve' } })"
    return notices.fail(('There is no program `%s`. %s'):format(missing, advice))
  end
  if not M.client() then
    local id = start()
    local starting = id and vim.lsp.get_client_by_id(id)
    vim.wait(PATIENCE, function() return not starting or M.client() ~= nil or starting:is_stopped() end, 10)
  end
  if not M.client() then return notices.fail('The server did not start. See :checkhealth patchbay') end
  M.report_open_files()
  return M.client()
end

---For work that the user did not ask for: it starts no server, and a failure is not told.
---@param method string
---@param params table
---@param on_reply fun(reply: any)
function M.request_quietly(method, params, on_reply)
  local client = M.client()
  if not client then return end
  ---@diagnostic disable-next-line: param-type-mismatch
  client:request(method, params, function(problem, reply)
    if not problem then on_reply(M.without_nulls(reply)) end
  end)
end

---Wait for the reply, so that the user's next key meets its result. Nil after a failure, which has been told.
---@param method string
---@param params table
---@return any
function M.fetch(method, params)
  local client = M.connect()
  if not client then return end
  ---@diagnostic disable-next-line: param-type-mismatch
  local response, cause = client:request_sync(method, params, PATIENCE)
  if not response then return notices.fail(('The server did not answer (%s). Try again.'):format(cause)) end
  if response.err then return notices.fail(response.err.message) end
  return M.without_nulls(response.result)
end

---@param name string
---@param argument table
---@return string method, table params
function M.command(name, argument)
  return 'workspace/executeCommand', { command = 'patchbay.' .. name, arguments = { argument } }
end

---For a command that replies at once.
---@param name string
---@param argument table
---@return any
function M.call(name, argument) return M.fetch(M.command(name, argument)) end

---For one that takes its time. `on_reply` gets nil after a failure, which has been told.
---@param name string
---@param argument table
---@param on_reply? fun(reply: any)
function M.execute(name, argument, on_reply)
  on_reply = on_reply or function() end
  local client, method, params = M.connect(), M.command(name, argument)
  if not client then return on_reply(nil) end
  client:request(method, params, function(problem, reply)
    if problem then notices.fail(problem.message) end
    timing.in_turn(function() on_reply(not problem and M.without_nulls(reply) or nil) end)
  end)
end

return M
