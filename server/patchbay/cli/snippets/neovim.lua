-- Patchbay for Neovim 0.11.2 or later, without its plug-in. It runs beside your other language servers. Install it with
--   mkdir -p ~/.config/nvim/plugin && patchbay setup neovim > ~/.config/nvim/plugin/patchbay.lua
--
--   :[range]Patchbay edit|ask PROMPT           start a conversation; @path attaches a file
--   :[range]Patchbay continue|discuss PROMPT   go on with it, by an edit or a question
--   :Patchbay answer [allow|WORDS]             :Patchbay steer|refine|comment TEXT
--   :Patchbay attach FILE                      :Patchbay handover [BACKEND]
--   :Patchbay show|accept|reject|reopen|amend|check|cancel|undo|redo|preview|finish
--   :Patchbay finish-amend                     :Patchbay fixup COMMIT
--   :Patchbay conversation|conversations|runs|review|resolve
--   gra   code actions: accept or reject the hunk at the cursor, rewind to a turn, fix a diagnostic, ...

if vim.g.loaded_patchbay then return end -- The plug-in does all this, and more.

-- Progress and messages go in a corner. A long one on the command line would wait for a key.
local running, message, corner = {}, nil, nil

local function draw()
  pcall(vim.api.nvim_win_close, corner or -1, true)
  local lines = vim.list_extend(vim.tbl_values(running), message or {})
  if #lines == 0 then return end
  local widths, height = vim.tbl_map(vim.fn.strdisplaywidth, lines), 0
  local width = math.max(1, math.min(math.max(unpack(widths)), vim.o.columns - 2, 80))
  for _, columns in ipairs(widths) do height = height + math.max(1, math.ceil(columns / width)) end
  local buffer = vim.api.nvim_create_buf(false, true)
  vim.bo[buffer].bufhidden = 'wipe'
  vim.api.nvim_buf_set_lines(buffer, 0, -1, true, lines)
  corner = vim.api.nvim_open_win(buffer, false, {
    relative = 'editor', anchor = 'SE', row = vim.o.lines - vim.o.cmdheight - 1, col = vim.o.columns,
    width = width, height = height, border = 'rounded', style = 'minimal', focusable = false, noautocmd = true,
  })
  vim.wo[corner].wrap = true
end

local function say(text)
  local lines = vim.split(text, '\n', { trimempty = true })
  message = lines
  draw()
  vim.defer_fn(function()
    if message == lines then message = nil; draw() end
  end, 4000 + 50 * #text)
end

local handlers = {
  ['window/showMessage'] = function(_, params) say(params.message) end,
  ['$/progress'] = function(_, params)
    running[params.token] = params.value.kind ~= 'end' and 'Patchbay: ' .. (params.value.message or 'Working') or nil
    if params.value.kind == 'begin' then message = nil end
    draw()
  end,
  ['patchbay/reread'] = function(_, params) vim.cmd('silent! checktime ' .. vim.uri_to_bufnr(params.uri)) end,
  -- The pages share one split, which q closes. A proposed file and a plan can be edited there.
  ['window/showDocument'] = function(_, params)
    local page, is_editable = vim.uri_to_bufnr(params.uri), params.uri:match('/runs/%x+/editable/') ~= nil
    vim.bo[page].swapfile, vim.bo[page].modeline, vim.bo[page].autoread = false, false, true
    local function is_talk(buffer) return vim.uri_from_bufnr(buffer):match('/conversation[-%d]*%.md$') ~= nil end
    local window = vim.iter(vim.api.nvim_tabpage_list_wins(0)):find(function(window)
      local shown = vim.api.nvim_win_get_buf(window)
      -- Unasked, no other page comes under the cursor.
      local is_free = params.takeFocus or window ~= vim.api.nvim_get_current_win() or is_talk(shown) and is_talk(page)
      return shown == page or is_free and vim.b[shown].patchbay_page and not vim.bo[shown].modified
    end)
    if window then
      vim.api.nvim_win_set_buf(window, page)
    else
      window = vim.api.nvim_open_win(page, false, { split = vim.o.columns >= 140 and 'right' or 'below' })
    end
    vim.cmd('silent! checktime ' .. page)
    vim.b[page].patchbay_page = true
    vim.bo[page].modifiable = is_editable or is_talk(page)
    vim.wo[window][0].linebreak = true
    if not is_editable then vim.keymap.set('n', 'q', '<Cmd>close<CR>', { buffer = page }) end
    if params.selection then vim.fn.win_execute(window, 'normal! ' .. params.selection.start.line + 1 .. 'G') end
    if params.takeFocus then
      vim.api.nvim_set_current_win(window)
      message = nil
      draw()
    end
    return { success = true }
  end,
}

local function put_question_away()
  for _, window in ipairs(vim.api.nvim_tabpage_list_wins(0)) do
    local page = vim.api.nvim_win_get_buf(window)
    local name = vim.b[page].patchbay_page and vim.uri_from_bufnr(page) or ''
    if name:match('/runs/%x+/question') or name:match('/runs/%x+/editable/plan/') then
      vim.bo[page].modified = false
      pcall(vim.api.nvim_win_close, window, true)
    end
  end
  message = nil
end

local function watch_requests(client)
  local request = client.request
  function client:request(method, params, ...)
    if method == 'workspace/executeCommand' and params.command == 'patchbay.answer' then put_question_away() end
    -- What was written on a conversation's page has been sent.
    if method == 'workspace/executeCommand' and vim.tbl_get(params, 'arguments', 1, 'prompt') and vim.b.patchbay_page then
      if vim.api.nvim_buf_get_name(0):match('/conversation[-%d]*%.md$') then vim.bo.modified = false end
    end
    -- Neovim gives a server only its own diagnostics. Patchbay offers to fix everyone's.
    if method == 'textDocument/codeAction' then
      local found = {}
      for _, d in ipairs(vim.diagnostic.get(vim.uri_to_bufnr(params.textDocument.uri))) do
        if d.lnum <= params.range['end'].line and d.end_lnum >= params.range.start.line then
          local range = { start = { line = d.lnum, character = d.col }, ['end'] = { line = d.end_lnum, character = d.end_col } }
          table.insert(found, { range = range, message = d.message, source = d.source, code = d.code })
        end
      end
      params = vim.tbl_extend('force', params, { context = vim.tbl_extend('force', params.context, { diagnostics = found }) })
    end
    return request(self, method, params, ...)
  end
end

-- No root: one process serves every project, and the diffs, which lie outside them.
vim.lsp.config('patchbay', {
  cmd = { "@COMMAND@" },
  flags = { debounce_text_changes = 0 }, -- So that an edit can land between two keystrokes.
  capabilities = { experimental = { patchbayPages = true } },
  handlers = handlers,
  on_init = watch_requests,
  on_exit = vim.schedule_wrap(function() running = {}; draw() end),
})
vim.lsp.enable('patchbay')

-- That leaves out files with no filetype, whose unsaved text matters too.
vim.api.nvim_create_autocmd({ 'BufReadPost', 'BufNewFile', 'BufWritePost' }, {
  group = vim.api.nvim_create_augroup('patchbay', {}),
  callback = function(event)
    local options = vim.bo[event.buf]
    if options.buftype == '' and options.filetype == '' and vim.lsp.is_enabled('patchbay') then
      vim.lsp.start(vim.deepcopy(vim.lsp.config.patchbay), { bufnr = event.buf })
    end
  end,
})

-- Each verb's command, with the field that takes its text and the rest of its argument.
local verbs = {
  edit = { text = 'prompt' },
  ask = { text = 'prompt' },
  continue = { command = 'edit', text = 'prompt', with = { conversation = 'last' } },
  discuss = { command = 'ask', text = 'prompt', with = { conversation = 'last' } },
  refine = { text = 'feedback' },
  comment = { command = 'refine', text = 'feedback' },
  steer = { text = 'text' },
  answer = { text = 'text' },
  handover = { command = 'refine', text = 'backend' },
  attach = { text = 'file' },
  amend = { command = 'show', with = { what = 'proposed' } },
  conversation = { command = 'show', with = { what = 'conversation' } },
  conversations = { command = 'show', with = { what = 'conversations' } },
  runs = { command = 'show', with = { what = 'runs' } },
  review = { command = 'ask', with = { action = 'review' } },
  resolve = { command = 'edit', with = { action = 'resolve' } },
  preview = { command = 'finishSession', with = { preview = true } },
  finish = { command = 'finishSession' },
  ['finish-amend'] = { command = 'finishSession', with = { amend = true } },
  fixup = { command = 'finishSession', text = 'fixup' },
  show = {}, accept = {}, reject = {}, reopen = {}, check = {}, cancel = {}, undo = {}, redo = {},
}
local verb_names, attachments = vim.fn.sort(vim.tbl_keys(verbs)), {}

-- The server, and the URI of where the user is. With no file, that is the working directory.
local function connect()
  local has_file = vim.bo.buftype == '' and vim.api.nvim_buf_get_name(0) ~= ''
  local wanted = { name = 'patchbay', bufnr = has_file and vim.api.nvim_get_current_buf() or nil }
  local function ready() return vim.lsp.get_clients(wanted)[1] end
  if not (has_file or ready()) then vim.lsp.start(vim.deepcopy(vim.lsp.config.patchbay), { attach = false }) end
  if #vim.lsp.get_clients(vim.tbl_extend('force', wanted, { _uninitialized = true })) > 0 then vim.wait(10000, ready) end
  return ready(), has_file and vim.uri_from_bufnr(0) or vim.uri_from_fname(vim.fn.getcwd()), has_file
end

local function execute(client, command, argument, on_reply)
  local params = { command = 'patchbay.' .. command, arguments = { argument } }
  client:request('workspace/executeCommand', params, function(problem, reply)
    if problem then say('Patchbay: ' .. problem.message) elseif on_reply then on_reply(reply) end
  end)
end

-- The question's page opens first, so that all of it can be read.
local function answer(client, uri, words)
  execute(client, 'show', { uri = uri, what = 'question' }, function(run)
    local question = run.question
    local function send(option, text)
      if text and question.kind == 'plan' then option = 'reject' end -- Words alone would become the plan.
      execute(client, 'answer', { id = run.id, question = question.id, option = option, text = text })
    end
    local function ask_for_words()
      vim.ui.input({ prompt = 'Patchbay answer: ' }, function(typed) return typed and typed ~= '' and send(nil, typed) end)
    end
    for _, option in ipairs(question.options) do
      if words == option.id then return send(option.id) end
    end
    if words ~= '' then return send(nil, words) end
    if #question.options == 0 then return ask_for_words() end
    vim.cmd.redraw()
    local choices = vim.list_extend(question.options, { { label = 'Say something else…' } })
    local menu = { prompt = 'Patchbay answer:', format_item = function(choice) return vim.fn.strtrans(choice.label) end }
    vim.ui.select(choices, menu, function(choice)
      if choice and choice.id then send(choice.id) elseif choice then ask_for_words() end
    end)
  end)
end

vim.api.nvim_create_user_command('Patchbay', function(call)
  local name, text = call.args:match('^(%S*)%s*(.-)%s*$')
  local verb = verbs[name]
  if not verb then return say('Use :Patchbay with one of: ' .. table.concat(verb_names, ', ')) end
  if text ~= '' and not verb.text then return say(':Patchbay ' .. name .. ' takes no text.') end
  if name == 'attach' then
    if text == '' then attachments = {} else table.insert(attachments, vim.uri_from_fname(vim.fs.abspath(text))) end
    return say(('Patchbay: files attached to the next prompt: %d.'):format(#attachments))
  end
  local client, uri, has_file = connect()
  if not client then return say('Patchbay is not running here. See :checkhealth vim.lsp') end
  if name == 'answer' then return answer(client, uri, text) end
  if name == 'handover' and text == '' then return execute(client, 'show', { uri = uri, what = 'backends' }) end

  local argument = vim.tbl_extend('force', { uri = uri }, verb.with or {})
  if name == 'comment' then
    if not vim.b.patchbay_page then return say('Patchbay: comment on a line of the diff. :Patchbay show opens it.') end
    argument.comment = call.line1 - 1
  elseif name == 'resolve' or call.range > 0 and verb.text == 'prompt' then
    if not has_file then return say('Patchbay: save this buffer first, so that its lines have a place in the project.') end
    argument.range = { start = { line = call.line1 - 1, character = 0 }, ['end'] = { line = call.line2, character = 0 } }
  end
  local function send(typed)
    if not typed or typed == '' and name == 'fixup' then return end
    if typed ~= '' then argument[verb.text] = typed end
    if verb.text == 'prompt' and #attachments > 0 then argument.attach, attachments = attachments, {} end
    execute(client, verb.command or name, argument)
  end
  if text == '' and verb.text then vim.ui.input({ prompt = 'Patchbay ' .. name .. ': ' }, send) else send(text) end
end, {
  nargs = '*',
  range = true,
  desc = 'Talk with a coding agent, or review its change',
  complete = function(start, line)
    if line:match('Patchbay%s+attach%s') then return vim.fn.getcompletion(start, 'file') end
    if start:match('^@') then
      return vim.tbl_map(function(file) return '@' .. file end, vim.fn.getcompletion(start:sub(2), 'file'))
    end
    if line:match('Patchbay%s+%S+%s') then return {} end
    return vim.tbl_filter(function(name) return vim.startswith(name, start) end, verb_names)
  end,
})
