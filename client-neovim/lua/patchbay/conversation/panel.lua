-- The conversation's two windows: the transcript, and below it the box in which the user writes.
local completion = require('patchbay.conversation.completion')
local drafts = require('patchbay.conversation.drafts')
local notices = require('patchbay.notices')
local page = require('patchbay.page')
local runs = require('patchbay.runs')
local server = require('patchbay.server')
local talk = require('patchbay.conversation.talk')
local text = require('patchbay.text')
local timing = require('patchbay.timing')
local transcript = require('patchbay.conversation.transcript')
local words = require('patchbay.words')

local M = {}

local SIDE_BY_SIDE = 120 -- Columns.
local WELCOME = [[
Say below what you want, and press Enter.

Shift-Tab  switches between edit and ask
@path      attaches a file
Ctrl-J     starts a new line
g?         lists all keys]]

---Set by the module that knows every page, as a remedy may open any of them.
M.carry_out = nil ---@type fun(remedy: patchbay.Remedy)

---A question has come while the user was writing, and must not take those words by surprise.
M.has_unseen_question = false

---@param name 'conversation'|'prompt'
---@return integer?
local function window_of(name)
  local buffer = page.find(name)
  local window = buffer and vim.fn.bufwinid(buffer) or -1
  return window > 0 and window or nil
end

function M.is_open() return window_of('conversation') ~= nil end

local function draft()
  local buffer = page.find('prompt')
  return buffer and vim.trim(table.concat(vim.api.nvim_buf_get_lines(buffer, 0, -1, false), '\n')) or ''
end

function M.is_in_use() return draft() ~= '' or window_of('prompt') == vim.api.nvim_get_current_win() end

---Whose words the box holds, and those that the server has.
local box_of, kept = nil, '' ---@type { conversation?: string }?, string

function M.keep_draft()
  if not box_of or draft() == kept then return end
  kept = draft()
  drafts.exchange(box_of.conversation, { message = kept })
end

local function follow_with_the_box()
  local buffer, entered = page.find('prompt'), { conversation = talk.conversation }
  if not buffer or box_of and box_of.conversation == talk.conversation then return end
  M.keep_draft()
  if box_of then vim.api.nvim_buf_set_lines(buffer, 0, -1, true, {}) end
  box_of, kept = entered, ''
  drafts.exchange(talk.conversation, nil, function(texts)
    if box_of ~= entered or not texts.message or draft() ~= '' then return end
    kept = texts.message
    vim.api.nvim_buf_set_lines(buffer, 0, -1, true, vim.split(kept, '\n'))
  end)
end

---@param turns patchbay.Run[]
local function transcript_bar(turns)
  local first, last = turns[1], turns[#turns]
  if not first then return ' New conversation' end
  local cost = vim.iter(turns):rev():map(function(run) return run.conversation_cost end):next()
  local facts = words.joined(last.backend, cost and words.money(cost))
  return (' %%<%s %%=%s '):format(text.for_status_line(text.brief(first.prompt, 36)), text.for_status_line(facts))
end

local function prompt_bar()
  local asking = talk.asking()
  if asking then return asking.question.kind == 'permission' and ' Your answer%=Words deny it ' or ' Your answer' end
  if talk.running() then return ' Steer the agent%=Ctrl-C cancels ' end
  local extras, other = talk.extras, talk.kind == 'edit' and 'ask' or 'edit'
  local lines = extras.range and ('lines %d-%d'):format(extras.range.start.line + 1, extras.range['end'].line)
  local attached = extras.attach and words.count(#extras.attach, 'attachment')
  local facts = words.joined(talk.kind == 'edit' and 'Edit' or 'Ask', lines, attached, extras.backend, extras.model)
  return (' %s %%<%%=Shift-Tab: %s '):format(text.for_status_line(facts), other)
end

function M.draw()
  local window, box = window_of('conversation'), window_of('prompt')
  follow_with_the_box()
  if box then vim.wo[box][0].winbar = prompt_bar() end
  if not window then return end
  local buffer, turns = vim.api.nvim_win_get_buf(window), talk.turns()
  local is_new = vim.w[window].patchbay_conversation ~= (talk.conversation or '')
  local follows = is_new or vim.api.nvim_win_get_cursor(window)[1] == vim.api.nvim_buf_line_count(buffer)
  local rows = transcript.rows(turns, { redraw = M.draw, carry_out = M.carry_out })
  page.fill(buffer, #rows > 0 and rows or page.add({}, WELCOME, 'PatchbayHint'))
  vim.wo[window][0].winbar, vim.w[window].patchbay_conversation = transcript_bar(turns), talk.conversation or ''
  if follows then
    vim.api.nvim_win_set_cursor(window, { vim.api.nvim_buf_line_count(buffer), 0 })
    vim.fn.win_execute(window, 'noautocmd normal! zb')
  end
end

M.draw_soon = timing.at_most_every(50, M.draw)

function M.close()
  for _, name in ipairs({ 'prompt', 'conversation' }) do
    local window = window_of(name)
    if window and not pcall(vim.api.nvim_win_close, window, true) then -- It is the last one.
      vim.wo[window][0].winfixbuf = false
      vim.api.nvim_win_set_buf(window, vim.api.nvim_create_buf(true, false))
    end
  end
end

local function send()
  local said, buffer = draft(), vim.api.nvim_get_current_buf()
  if M.has_unseen_question and talk.asking() then
    M.has_unseen_question = false
    return notices.say('The agent has asked something meanwhile. Send again if these words are your answer.')
  end
  if said == '' or not talk.say(said) then return end
  vim.api.nvim_buf_set_lines(buffer, 0, -1, true, {})
  M.follow()
  M.draw()
end

local function cancel()
  local running = talk.running()
  if running then server.execute('cancel', { id = running.id }) end
end

local function switch_kind()
  talk.kind = talk.kind == 'edit' and 'ask' or 'edit'
  M.draw()
end

---Take back the turns after the one at the cursor.
function M.rewind()
  local is_inside = vim.api.nvim_get_current_win() == window_of('conversation')
  local above = is_inside and vim.list_slice(page.rows(vim.api.nvim_get_current_buf()), 1, vim.fn.line('.')) or {}
  local heading = vim.iter(above):rfind(function(row) return type(row.about) == 'table' end)
  local turns = talk.turns()
  local last = table.remove(turns)
  if heading and heading.about.id ~= last.id then turns = { heading.about } end
  if #turns == 0 then return notices.fail('This conversation has no earlier turn to go back to.') end
  local function title(run) return text.brief(words.opening(run), 60) end
  vim.ui.select(turns, { prompt = 'Take back the words and the code after:', format_item = title }, function(run)
    if not run then return end
    server.execute('rewind', { id = run.id, wait = true }, function(reply)
      if not reply or reply.error then return end
      runs.load({ uri = vim.uri_from_fname(run.project) })
      notices.say(('The conversation is back at "%s".'):format(title(run)))
    end)
  end)
end

---@param buffer integer
local function map_shared_keys(buffer)
  page.map(buffer, 'q', 'Close the conversation', M.close)
  page.map(buffer, '<C-c>', 'Cancel the run', cancel)
  page.map(buffer, 'g?', 'Help', function() vim.cmd.help('patchbay-conversation') end)
  for key, verb in pairs({ gn = 'new', gl = 'conversations', gh = 'handover' }) do
    page.map(buffer, key, 'Patchbay ' .. verb, function() vim.cmd.Patchbay(verb) end)
  end
end

local function transcript_buffer()
  local buffer, is_new = page.named('conversation')
  if not is_new then return buffer end
  map_shared_keys(buffer)
  page.map(buffer, 'R', 'Rewind to this turn', M.rewind)
  for _, key in ipairs({ 'i', 'a', 'o' }) do
    page.map(buffer, key, 'Write', M.write)
  end
  vim.bo[buffer].filetype = 'patchbay'
  return buffer
end

---@param finds_start integer
---@param typed string
function M.complete(finds_start, typed)
  local with_commands = vim.iter(talk.turns()):rfind(function(run) return #run.slash_commands > 0 end)
  return completion.complete(finds_start, typed, talk.root(), with_commands and with_commands.slash_commands or {})
end

local function prompt_buffer()
  local buffer = page.find('prompt')
  if buffer and vim.api.nvim_buf_is_loaded(buffer) then return buffer end
  buffer = page.scratch('prompt')
  vim.bo[buffer].omnifunc = "v:lua.require'patchbay.conversation.panel'.complete"
  vim.bo[buffer].completeopt = 'menuone,noselect'
  map_shared_keys(buffer)
  page.map(buffer, '<CR>', 'Send', send)
  local function map_typing(key, description, keys_for)
    vim.keymap.set('i', key, keys_for, { buffer = buffer, expr = true, desc = description })
  end
  local function is_choosing() return vim.fn.pumvisible() == 1 end
  local function run(action) return vim.schedule(action) or '' end
  vim.keymap.set('i', '<Plug>(patchbay-send)', send, { buffer = buffer })
  map_typing(
    '<CR>',
    'Send',
    function() return is_choosing() and vim.fn.complete_info().selected >= 0 and '<C-y> ' or '<Plug>(patchbay-send)' end
  )
  map_typing('<C-j>', 'New line', function() return '<CR>' end)
  map_typing('<C-c>', 'Cancel the run', function() return talk.running() and run(cancel) or '<Esc>' end)
  map_typing('<Tab>', 'Next completion', function() return is_choosing() and '<C-n>' or '<Tab>' end)
  map_typing('<S-Tab>', 'Edit or ask', function() return is_choosing() and '<C-p>' or run(switch_kind) end)
  map_typing('@', 'Complete a path', function() return '@<C-x><C-o>' end)
  map_typing('/', 'Complete a command', function() return draft() == '' and '/<C-x><C-o>' or '/' end)
  page.map(buffer, '<S-Tab>', 'Edit or ask', switch_kind)
  local keep_soon = timing.after_pause(300, M.keep_draft)
  vim.api.nvim_create_autocmd(
    { 'TextChanged', 'TextChangedI' },
    { buffer = buffer, callback = function() keep_soon() end }
  )
  vim.api.nvim_create_autocmd('ExitPre', {
    callback = function()
      M.keep_draft()
      drafts.wait()
    end,
  })
  vim.bo[buffer].filetype = 'patchbay-prompt'
  return buffer
end

---@param buffer integer
---@param place vim.api.keyset.win_config
local function open_window(buffer, place)
  local window = vim.api.nvim_open_win(buffer, false, place)
  page.plain_window(window)
  local options = vim.wo[window][0]
  options.winfixbuf, options.winfixwidth, options.winfixheight, options.cursorline = true, true, place.win ~= -1, false
  options.scrolloff, options.fillchars = 0, 'eob: '
  options.statusline = ' '
  return window
end

---It does not take the focus.
function M.open()
  if vim.fn.getcmdwintype() ~= '' then return end
  if not (window_of('conversation') and window_of('prompt')) then
    M.close()
    local place = { win = -1, split = 'below', height = math.floor(vim.o.lines / 2) }
    if vim.o.columns >= SIDE_BY_SIDE then
      place = { win = -1, split = 'right', width = math.min(80, math.floor(vim.o.columns * 0.4)) }
    end
    local window = open_window(transcript_buffer(), place)
    local box = open_window(prompt_buffer(), { win = window, split = 'below', height = 4 })
    for _, each in ipairs({ window, box }) do
      vim.api.nvim_create_autocmd('WinClosed', {
        pattern = tostring(each),
        once = true,
        callback = vim.schedule_wrap(function()
          if not (window_of('conversation') and window_of('prompt')) then M.close() end
        end),
      })
    end
  end
  notices.show_progress({})
  M.draw()
end

---After the screen has changed its size.
function M.fit()
  if not M.is_open() then return end
  local buffer = vim.api.nvim_get_current_buf()
  M.close()
  M.open()
  if buffer ~= vim.api.nvim_get_current_buf() then vim.fn.win_gotoid(vim.fn.bufwinid(buffer)) end
end

function M.write()
  M.open()
  notices.dismiss()
  vim.api.nvim_set_current_win(assert(window_of('prompt')))
  vim.cmd.startinsert({ bang = true })
end

---To the open question's first option, or to the box if it has none.
function M.go_to_question()
  M.open()
  local window = assert(window_of('conversation'))
  local rows = page.rows(vim.api.nvim_win_get_buf(window))
  local line = vim.iter(ipairs(rows)):find(function(_, row) return row.about == 'option' end)
  if not line then return M.write() end
  notices.dismiss()
  vim.api.nvim_set_current_win(window)
  vim.api.nvim_win_set_cursor(window, { line, 0 })
end

---The user has spoken, so the transcript goes to its end again.
function M.follow()
  local window = window_of('conversation')
  if window then vim.w[window].patchbay_conversation = nil end
end

function M.question_came()
  M.has_unseen_question = draft() ~= ''
  M.follow()
end

return M
