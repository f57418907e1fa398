-- What the user has typed and not yet sent. The server keeps it, so it outlasts this editor.
local server = require('patchbay.server')
local windows = require('patchbay.windows')

local M = {}

local queue = {} ---@type { argument: table, on_reply: fun(texts: table<string, string>) }[]

---One at a time, as the server could otherwise take them in another order.
local function send_next()
  local client, method, params = server.client(), server.command('drafts', queue[1].argument)
  local function go_on(problem, reply)
    local done = table.remove(queue, 1)
    if queue[1] then send_next() end
    if not problem then done.on_reply(reply or {}) end
  end
  ---@diagnostic disable-next-line: param-type-mismatch
  if not (client and client:request(method, params, go_on)) then go_on(true) end
end

---@param conversation? string Nil is the one that is not yet begun.
---@param keep? table<string, string> An empty text removes that draft.
---@param on_reply? fun(texts: table<string, string>)
function M.exchange(conversation, keep, on_reply)
  local argument = { conversation = conversation, uri = not conversation and windows.uri() or nil, keep = keep }
  table.insert(queue, { argument = argument, on_reply = on_reply or function() end })
  if #queue == 1 then send_next() end
end

---The server has gone, and will not reply.
function M.give_up() queue = {} end

function M.wait()
  vim.wait(1000, function() return #queue == 0 end, 5)
end

return M
