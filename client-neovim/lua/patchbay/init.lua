-- Patchbay for Neovim: review an agent's change in the file, and talk with it beside the code. See :help patchbay.
local M = {}

---@class patchbay.Options
---@field cmd? string[] The server's command.
---@field settings? table Patchbay's settings, such as `{ backend = 'claude' }`.
---@field prefix? string What most keys begin with.
---@field keys? table<string, string|false>|false Other keys, by verb, or none.

local HIGHLIGHTS = {
  PatchbayAdded = 'DiffAdd',
  PatchbayAddedWord = 'DiffText',
  PatchbayButton = 'Special',
  PatchbayCode = 'String',
  PatchbayComment = 'DiagnosticInfo',
  PatchbayFailed = 'DiagnosticError',
  PatchbayHeading = 'Title',
  PatchbayHint = 'Comment',
  PatchbayPassed = 'DiagnosticOk',
  PatchbayRemoved = 'DiffDelete',
  PatchbayStrong = 'Title',
  PatchbayUser = 'Identifier',
  PatchbayWarning = 'DiagnosticWarn',
}

local function define_highlights()
  for name, link in pairs(HIGHLIGHTS) do
    vim.api.nvim_set_hl(0, name, { link = link, default = true })
  end
end

---@param params lsp.InitializeParams
local function introduce(params)
  local capabilities = vim.deepcopy(params.capabilities)
  capabilities.experimental = { patchbay = { version = 1 } }
  capabilities.window.workDoneProgress = false -- `patchbay/stage` says the same.
  -- The server makes a new file itself, with exactly the proposed bytes.
  capabilities.workspace.workspaceEdit = { resourceOperations = { 'rename', 'delete' } }
  params.capabilities = capabilities
end

---Neovim gives a server only its own diagnostics, and Patchbay offers to fix everyone's.
---@param client vim.lsp.Client
local function pass_on_all_diagnostics(client)
  local request = client.request
  ---@diagnostic disable-next-line: duplicate-set-field
  client.request = function(self, method, params, ...)
    if method ~= 'textDocument/codeAction' then return request(self, method, params, ...) end
    local asked = vim.deepcopy(params --[[@as lsp.CodeActionParams]])
    local function is_there(found)
      return found.lnum <= asked.range['end'].line and found.end_lnum >= asked.range.start.line
    end
    local all = vim.diagnostic.get(vim.uri_to_bufnr(asked.textDocument.uri))
    asked.context.diagnostics = vim.lsp.diagnostic.from(vim.tbl_filter(is_there, all))
    return request(self, method, asked, ...)
  end
end

---@param client vim.lsp.Client
local function take_over_commands(client)
  for _, name in ipairs(client.server_capabilities.executeCommandProvider.commands) do
    client.commands[name] = function(command)
      local argument = require('patchbay.server').without_nulls(command.arguments[1])
      require('patchbay.showing').carry_out(name, argument --[[@as table]])
    end
  end
end

---@param options patchbay.Options
local function configure_server(options)
  local events = require('patchbay.events')
  vim.lsp.config('patchbay', {
    cmd = options.cmd or (vim.lsp.config.patchbay or {}).cmd or { 'patchbay', 'serve' },
    settings = options.settings and { patchbay = options.settings },
    flags = { debounce_text_changes = 0 }, -- So that an edit can land between two keystrokes.
    reuse_client = function(client) return client.name == 'patchbay' and not client:is_stopped() end,
    handlers = events.handlers,
    before_init = introduce,
    on_init = function(client)
      pass_on_all_diagnostics(client)
      take_over_commands(client)
      require('patchbay.status').ask_soon()
    end,
    on_exit = vim.schedule_wrap(events.server_ended),
  })
  events.listen()
end

---@param options? patchbay.Options
function M.setup(options)
  if vim.fn.has('nvim-0.11') == 0 then error('Patchbay needs Neovim 0.11 or later.', 0) end
  options = options or {}
  local kinds = { cmd = 'table', settings = 'table', prefix = 'string', keys = { 'table', 'boolean' } }
  for name, value in pairs(options) do
    if not kinds[name] then error(('Patchbay has no option `%s`. See :help patchbay-setup'):format(name), 0) end
    vim.validate(name, value, kinds[name])
  end
  vim.g.loaded_patchbay = true
  define_highlights()
  vim.api.nvim_create_autocmd(
    'ColorScheme',
    { group = vim.api.nvim_create_augroup('patchbay.colours', {}), callback = define_highlights }
  )
  configure_server(options)
  local commands = require('patchbay.commands')
  vim.api.nvim_create_user_command('Patchbay', function(call) commands.run(call) end, {
    nargs = '*',
    range = true,
    complete = commands.complete,
    desc = 'Talk with a coding agent, or review its change',
  })
  require('patchbay.keys').map(options.prefix or 'gb', options.keys)
  require('patchbay.server').report_open_files()
end

---What is running, what waits for you and what today has cost, as plain text. It is empty if there is nothing to say.
---@return string
function M.status() return require('patchbay.status').line end

---The same with each `%` doubled, for where the result is read as part of a 'statusline'.
---@return string
function M.statusline() return require('patchbay.text').for_status_line(M.status()) end

return M
