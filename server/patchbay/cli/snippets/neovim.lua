-- Patchbay for Neovim 0.11.2 or later. It runs beside your other language servers. Install it with
--   mkdir -p ~/.config/nvim/plugin && patchbay setup neovim > ~/.config/nvim/plugin/patchbay.lua
--
--   :[range]Patchbay edit|ask PROMPT     :Patchbay refine FEEDBACK
--   :Patchbay show|accept|reject|cancel|undo|redo|preview|finish
--   gra   code actions: accept or reject the hunk at the cursor, fix a diagnostic, refactor, ...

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
  -- A question would take the keyboard. Refused, it comes back as a message.
  ['window/showMessageRequest'] = function()
    return nil, vim.lsp.rpc_response_error(vim.lsp.protocol.ErrorCodes.MethodNotFound)
  end,
  -- Diffs, answers and logs share one split, which q closes.
  ['window/showDocument'] = function(_, params)
    local page = vim.uri_to_bufnr(params.uri)
    vim.bo[page].swapfile, vim.bo[page].modeline, vim.bo[page].autoread = false, false, true
    local window = vim.iter(vim.api.nvim_tabpage_list_wins(0)):find(function(window)
      return vim.b[vim.api.nvim_win_get_buf(window)].patchbay_page
    end)
    if window then
      vim.api.nvim_win_set_buf(window, page)
    else
      window = vim.api.nvim_open_win(page, false, { split = vim.o.columns >= 140 and 'right' or 'below' })
    end
    vim.cmd('silent! checktime ' .. page)
    vim.b[page].patchbay_page, vim.bo[page].modifiable = true, false
    vim.keymap.set('n', 'q', '<Cmd>close<CR>', { buffer = page })
    if params.selection then vim.fn.win_execute(window, 'normal! G') end
    if params.takeFocus then
      vim.api.nvim_set_current_win(window)
      message = nil
      draw()
    end
    return { success = true }
  end,
}

-- Neovim gives a server only its own diagnostics. Patchbay offers to fix everyone's.
local function share_diagnostics(client)
  local request = client.request
  function client:request(method, params, ...)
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
  handlers = handlers,
  on_init = share_diagnostics,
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

local verbs = { 'edit', 'ask', 'refine', 'show', 'accept', 'reject', 'cancel', 'undo', 'redo', 'preview', 'finish' }
local text_field = { edit = 'prompt', ask = 'prompt', refine = 'feedback' }

vim.api.nvim_create_user_command('Patchbay', function(call)
  local verb, text = call.args:match('^(%S*)%s*(.*)$')
  if not vim.list_contains(verbs, verb) or (text ~= '' and not text_field[verb]) then
    return say('Use :Patchbay edit|ask|refine TEXT, or :Patchbay ' .. table.concat(verbs, '|', 4))
  end
  local buffer = vim.api.nvim_get_current_buf()
  local function attached() return vim.lsp.get_clients({ name = 'patchbay', bufnr = buffer })[1] end
  if #vim.lsp.get_clients({ name = 'patchbay', bufnr = buffer, _uninitialized = true }) > 0 then vim.wait(10000, attached) end
  local client = attached()
  if not client then return say('Patchbay needs a file: save this buffer first. If it is one, see :checkhealth vim.lsp') end

  local argument, finishes = { uri = vim.uri_from_bufnr(buffer) }, verb == 'finish' or verb == 'preview'
  if vim.b.patchbay_page then -- Its folder is named after its run.
    if text_field[verb] == 'prompt' then return say('Patchbay: give a new task from a file of the project, or refine this one.') end
    argument = finishes and vim.empty_dict() or { id = vim.fn.expand('%:p:h:t') }
  end
  if verb == 'preview' then argument.preview = true end
  if call.range > 0 and text_field[verb] == 'prompt' then
    argument.range = { start = { line = call.line1 - 1, character = 0 }, ['end'] = { line = call.line2, character = 0 } }
  end
  local function send(typed)
    if not typed then return end
    if typed ~= '' then argument[text_field[verb]] = typed end
    local command = { command = 'patchbay.' .. (finishes and 'finishSession' or verb), arguments = { argument } }
    client:request('workspace/executeCommand', command, function(problem)
      if problem then say('Patchbay: ' .. problem.message) end
    end, buffer)
  end
  if text == '' and text_field[verb] then vim.ui.input({ prompt = 'Patchbay ' .. verb .. ': ' }, send) else send(text) end
end, {
  nargs = '*',
  range = true,
  desc = 'Give a coding agent a task, or review its change',
  complete = function(start, line)
    if line:match('Patchbay%s+%S+%s') then return {} end
    return vim.tbl_filter(function(verb) return vim.startswith(verb, start) end, verbs)
  end,
})
