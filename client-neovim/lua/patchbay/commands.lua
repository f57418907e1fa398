-- :Patchbay and its verbs.
local completion = require('patchbay.conversation.completion')
local deciding = require('patchbay.review.deciding')
local finish = require('patchbay.finish')
local moving = require('patchbay.review.moving')
local notices = require('patchbay.notices')
local page = require('patchbay.page')
local panel = require('patchbay.conversation.panel')
local pickers = require('patchbay.pickers')
local questions = require('patchbay.conversation.questions')
local revising = require('patchbay.review.revising')
local runs = require('patchbay.runs')
local server = require('patchbay.server')
local showing = require('patchbay.showing')
local talk = require('patchbay.conversation.talk')
local windows = require('patchbay.windows')
local words = require('patchbay.words')

local M = {}

---Those that take words, and those that do not.
local with_words = {} ---@type table<string, fun(said: string)>
local bare = {} ---@type table<string, fun()>
-- stylua: ignore
local TAKE_LINES = { edit = true, ask = true, continue = true, discuss = true, conversation = true, race = true }

---@param more? table
local function here(more) return vim.tbl_extend('keep', more or {}, { uri = windows.uri() }) end

local function take_up_the_last()
  local last = not talk.conversation and (server.call('conversations', here({ limit = 1 })) or {})[1]
  if last then talk.take_up(last) end
end

-- Talking.

for verb, kind in pairs({ edit = 'edit', ask = 'ask', continue = 'edit', discuss = 'ask' }) do
  with_words[verb] = function(prompt)
    if verb ~= kind then take_up_the_last() end
    local conversation = verb ~= kind and (talk.conversation or 'last') or nil
    talk.kind = kind
    if prompt ~= '' then return talk.start(kind, { prompt = prompt, conversation = conversation }) end
    talk.conversation = verb ~= kind and talk.conversation or nil
    panel.write()
  end
end

function bare.conversation()
  take_up_the_last()
  panel.write()
end

function bare.new()
  talk.conversation, talk.extras = nil, {}
  panel.write()
end

function with_words.steer(said)
  if said == '' then return panel.write() end
  local running = talk.running()
  talk.steer(said, running and running.id)
end

function with_words.answer(said)
  local function asks(run) return run.question end
  local run = talk.asking() or runs.where(asks)[1] or vim.iter(runs.fetch(here()) or {}):find(asks)
  if not run then return notices.fail('No question is open. To say more, steer the run or give a prompt.') end
  if said ~= '' and run == talk.asking() and panel.is_open() then return questions.answer(run, said) end
  showing.show({ id = run.id, what = 'question' }) -- It is never answered unseen.
end

function with_words.attach(file)
  local uri = vim.uri_from_fname(vim.fs.abspath(vim.fs.normalize(file, { expand_env = false })))
  talk.extras.attach = file ~= '' and vim.list_extend(talk.extras.attach or {}, { uri }) or nil
  notices.say(('The next prompt has %s.'):format(words.count(#(talk.extras.attach or {}), 'attachment')))
end

function with_words.backend(name)
  if name == '' then return pickers.backend(with_words.backend) end
  talk.extras.backend = name
  notices.say(('The next prompt goes to %s.'):format(name))
  panel.draw()
end

function with_words.model(name)
  talk.extras.model = name ~= '' and name or nil
  notices.say(('The next prompt goes to %s.'):format(talk.extras.model or 'the model of your settings'))
end

function with_words.handover(backend)
  if backend == '' then return pickers.backend(with_words.handover) end
  local last = table.remove(talk.turns())
  server.execute('refine', here({ id = last and last.id, backend = backend }))
end

function with_words.race(said)
  local backends, prompt = said:match('^(%S+,%S+)%s+(.+)$')
  if not backends then
    return notices.fail('Name the backends, then the prompt: :Patchbay race claude,gemini PROMPT')
  end
  talk.start('race', { backends = vim.split(backends, ','), prompt = prompt })
end

function with_words.terminal(backend)
  local client = server.connect()
  if not client then return end
  local serve = client.config.cmd --[=[@as string[]]=]
  local folder = vim.fs.root(0, '.git') or vim.fn.getcwd()
  local before_serve = vim.fn.index(serve, 'serve') -- Flags such as --stdio may follow it.
  local program = vim.list_slice(serve, 1, before_serve >= 0 and before_serve or #serve)
  local command = vim.list_extend(program, { 'run', backend ~= '' and backend or nil })
  vim.cmd('botright new')
  vim.fn.jobstart(command, { term = true, cwd = folder })
  vim.cmd('startinsert')
end

function with_words.team(file)
  if file == '' then return notices.fail('Name the team file: :Patchbay team FILE') end
  local argument = here({ file = vim.uri_from_fname(vim.fs.abspath(file)), inputs = vim.empty_dict() })
  local client, method = server.connect(), 'patchbay/teamInputs' ---@type vim.lsp.Client?, any
  local response = client and client:request_sync(method, { uri = argument.file }, 30000)
  if not response then return end
  if response.err then return notices.fail(response.err.message) end
  local inputs, names = response.result, vim.fn.sort(vim.tbl_keys(response.result)) -- With nulls: those are inputs too.
  local function ask_for(index)
    local name = names[index]
    if not name then return server.execute('team', argument) end
    local default = inputs[name] ~= vim.NIL and tostring(inputs[name]) or nil
    vim.ui.input({ prompt = name .. ': ', default = default }, function(typed)
      argument.inputs[name] = typed ~= default and typed or nil
      if typed then ask_for(index + 1) end
    end)
  end
  ask_for(1)
end

function bare.rewind()
  take_up_the_last()
  panel.rewind()
end

bare.conversations, bare.inbox = pickers.conversations, pickers.inbox

bare['next-task'] = function() pickers.next_that_needs_me(deciding.run_here()) end

-- The daily jobs.

local function job(action, prompt) return here({ action = action, prompt = prompt ~= '' and prompt or nil }) end

function with_words.review(prompt) talk.start('ask', job('review', prompt)) end

with_words['commit-message'] = function(prompt) showing.write_commit_message(job('commit_message', prompt)) end

function with_words.resolve(prompt)
  if talk.select_lines(vim.fn.line('.'), vim.fn.line('.')) then talk.start('edit', job('resolve', prompt)) end
end

-- Reviewing.

function bare.next() moving.step_or_say(1) end

function bare.previous() moving.step_or_say(-1) end

for _, verb in ipairs({ 'accept', 'reject' }) do
  bare[verb] = function() deciding.decide_all(verb) end
  bare[verb .. '-hunk'] = function() deciding.decide_hunk(verb) end
  bare[verb .. '-file'] = function() deciding.decide_file(verb) end
end

for _, verb in ipairs({ 'undo', 'redo' }) do
  bare[verb] = function() server.execute(verb, deciding.argument()) end
end

function with_words.try(how)
  if how ~= '' and how ~= 'follow' then return notices.fail('Use :Patchbay try, or :Patchbay try follow.') end
  server.execute('try', deciding.argument({ follow = how == 'follow' }))
end

function bare.lift() server.execute('try', here({ off = true })) end

function with_words.branch(name)
  if name == '' then return notices.fail('Name the branch for its commit: :Patchbay branch NAME') end
  deciding.decide_all('accept', { branch = name })
end

bare['accept-together'] = function() server.execute('accept', here({ all = true })) end

function bare.cancel()
  local run = runs.get(deciding.run_here())
  server.execute('cancel', here({ id = run and (run.status == 'running' or runs.is_checking(run)) and run.id or nil }))
end

function bare.show() showing.show(deciding.argument()) end

for _, what in ipairs({ 'log', 'patch', 'news' }) do
  bare[what] = function() showing.show(deciding.argument({ what = what })) end
end

function with_words.check(use) server.execute('check', deciding.argument({ use = use ~= '' and use or nil })) end

with_words.comment, with_words.refine = revising.comment, revising.refine
bare.amend, bare.reopen, bare.remedies, bare.runs = revising.amend, deciding.reopen, showing.pick_remedy, pickers.runs

-- The project.

function bare.finish() finish.preview(here()) end

bare.preview = bare.finish

function bare.trust() server.execute('trust', here()) end

function bare.distrust() server.execute('trust', here({ revoke = true })) end

function with_words.doctor(live)
  if live ~= '' and live ~= 'live' then return notices.fail('Use :Patchbay doctor, or :Patchbay doctor live.') end
  local has_moved_on = windows.watch_user()
  server.execute('doctor', here({ live = live == 'live' }), function(reply)
    local is_away = has_moved_on()
    if reply and is_away then notices.say(reply.text) end
    if reply and not is_away then page.open('doctor', page.add_report({}, reply.text)) end
  end)
end

function bare.messages() page.open('messages', page.add({}, table.concat(notices.history, '\n\n'))) end

M.verbs = vim.list_extend(vim.tbl_keys(with_words), vim.tbl_keys(bare))
table.sort(M.verbs)

---@param call vim.api.keyset.create_user_command.command_args
function M.run(call)
  local verb, said = call.args:match('^(%S*)%s*(.-)%s*$')
  verb = verb == '' and 'conversation' or verb
  if not (with_words[verb] or bare[verb]) then
    return notices.fail(('There is no :Patchbay %s. Use one of: %s.'):format(verb, table.concat(M.verbs, ', ')))
  end
  if bare[verb] and said ~= '' then return notices.fail((':Patchbay %s takes no words.'):format(verb)) end
  if call.range > 0 and TAKE_LINES[verb] and not talk.select_lines(call.line1, call.line2) then return end
  if bare[verb] then
    bare[verb]()
  else
    with_words[verb](said)
  end
  panel.draw_soon()
end

---@param typed string
---@param line string
---@return string[]
function M.complete(typed, line)
  local verb = line:match('Patchbay%s+(%S+)%s')
  if not verb then
    return vim.tbl_filter(function(name) return vim.startswith(name, typed) end, M.verbs)
  end
  if verb == 'attach' or verb == 'team' then return vim.fn.getcompletion(typed, 'file') end
  return vim.startswith(typed, '@') and completion.mentions(typed, talk.root()) or {}
end

return M
