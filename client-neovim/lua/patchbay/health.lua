-- :checkhealth patchbay
local keys = require('patchbay.keys')
local notices = require('patchbay.notices')
local server = require('patchbay.server')
local text = require('patchbay.text')
local windows = require('patchbay.windows')

local M = {}

local function check_plug_in()
  vim.health.start('Plug-in')
  if not vim.g.loaded_patchbay then
    return vim.health.error('It is not set up.', "Call require('patchbay').setup() in your configuration.")
  end
  vim.health.ok('It is set up, in Neovim ' .. tostring(vim.version()) .. '.')
  if vim.lsp.config.patchbay.handlers['window/showDocument'] then
    vim.health.error('The file from `patchbay setup neovim` is loaded too.', 'Delete it: the plug-in takes its place.')
  end
  for verb, key in vim.spairs(keys.taken) do
    local advice = ("Choose another: setup({ keys = { ['%s'] = KEY } })"):format(verb)
    vim.health.warn(('%s was mapped already, so :Patchbay %s has no key.'):format(key, verb), advice)
  end
  return true
end

local function check_server()
  vim.health.start('Server')
  local client = server.connect()
  if not client then
    return vim.health.error(notices.history[#notices.history], 'The log is ' .. vim.lsp.log.get_filename())
  end
  if not vim.list_contains(client.server_capabilities.executeCommandProvider.commands, 'patchbay.reopen') then
    return vim.health.error('It is older than this plug-in.', 'Install both from the same revision.')
  end
  vim.health.ok(('Patchbay %s is running.'):format(client.server_info and client.server_info.version or ''))
  if #vim.lsp.get_clients({ name = 'patchbay' }) > 1 then
    vim.health.error('Several are running, and each sees only some files.', "Remove vim.lsp.enable('patchbay').")
  end
  return true
end

local function check_backend()
  vim.health.start('Backend')
  local status = server.call('status', { uri = windows.uri() })
  if not status then return vim.health.error(notices.history[#notices.history]) end
  if status.available then
    vim.health.ok(('%s is ready. Who pays: %s.'):format(status.backend, status.auth or 'nobody'))
  else
    vim.health.error(text.lines(status.reason or 'None is ready.')[1], ':Patchbay doctor lists every backend.')
  end
  local trust = status.trusted and 'trusted.' or 'not trusted. :Patchbay trust lets its own settings take effect.'
  vim.health.info('This project is ' .. trust)
end

function M.check()
  if check_plug_in() and check_server() then check_backend() end
end

return M
