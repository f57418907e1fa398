-- The keys. Each stands for a verb of :Patchbay, and none takes the place of a mapping of the user's.
local M = {}

-- stylua: ignore
local AFTER_PREFIX = {
  ['accept-hunk'] = 'y', ['reject-hunk'] = 'n', reopen = 'u', amend = 'm', comment = ';', refine = 'r', check = 'k',
  show = 's', remedies = 'o', edit = 'e', ask = 'q', conversation = 'v', answer = '<CR>', cancel = 'c', runs = 'l',
  finish = 'f', inbox = 'i', ['next-task'] = 'j',
}
local TAKE_A_SELECTION = { edit = true, ask = true, conversation = true }

local mapped = {} ---@type table<string, string>

---The keys that were left to the user's own mappings, by verb.
M.taken = {} ---@type table<string, string>

---@param prefix string
---@param chosen? table<string, string|false>|false
function M.map(prefix, chosen)
  if chosen == false then return end
  chosen = chosen or {}
  local keys = { next = ']h', previous = '[h' }
  for verb, key in pairs(AFTER_PREFIX) do
    keys[verb] = prefix .. key
  end
  for verb, key in pairs(vim.tbl_extend('force', keys, chosen)) do
    local description = 'Patchbay ' .. verb
    local present = key and vim.fn.maparg(key, 'n', false, true) or {}
    if next(present) and present.desc ~= description and not chosen[verb] then
      M.taken[verb] = key
    elseif key then
      mapped[verb] = key
      vim.keymap.set('n', key, ('<Cmd>Patchbay %s<CR>'):format(verb), { desc = description })
      if TAKE_A_SELECTION[verb] then
        vim.keymap.set('x', key, (':Patchbay %s<CR>'):format(verb), { desc = description, silent = true })
      end
    end
  end
end

---What to tell the user to press.
---@param verb string
function M.name(verb) return mapped[verb] or (':Patchbay ' .. verb) end

---@param hints string[][] Each is a verb and its words.
function M.hints(hints)
  return table.concat(vim.tbl_map(function(hint) return M.name(hint[1]) .. ' ' .. hint[2] end, hints), '  ')
end

return M
