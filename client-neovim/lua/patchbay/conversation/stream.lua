-- What has happened in each run after its prompt, in order: words, tool calls, and what the user said meanwhile.
local M = {}

---@class patchbay.Event
---@field kind 'text'|'tool'|'check'|'user'
---@field text string
---@field is_unconfirmed? boolean The user has said it, and the record does not have it yet.

local CHECK_LINES = 8 -- The run's log has all of it.
local events = {} ---@type table<string, patchbay.Event[]>
local remarks_taken = {} ---@type table<string, integer>
local has_ended = {} ---@type table<string, boolean>

---@param run string
---@return patchbay.Event[]
function M.of(run)
  events[run] = events[run] or {}
  return events[run]
end

---@param run string
---@param event patchbay.Event
function M.add(run, event)
  local list = M.of(run)
  local last = list[#list]
  if last and last.kind == 'text' and event.kind == 'text' then
    last.text = last.text .. event.text
  elseif last and last.kind == 'check' and event.kind == 'check' then
    local lines = vim.split(last.text .. event.text, '\n')
    last.text = table.concat(lines, '\n', math.max(1, #lines - CHECK_LINES))
  else
    list[#list + 1] = event
  end
end

---The next server tells again what it has said.
---@param run string
function M.forget(run)
  events[run], remarks_taken[run] = nil, nil
end

---@param words string
local function gist(words) return (words:gsub('</?proposed_plan>', ''):gsub('%s+', '')) end

---A record repeats what was streamed, and is all that there is of a run in another editor or on another day.
---@param run string
---@param words string
local function add_unless_streamed(run, words)
  local said = vim.tbl_map(function(event) return event.kind == 'text' and event.text or '' end, M.of(run))
  local streamed, paragraphs = gist(table.concat(said)), vim.split(words, '\n\n', { plain = true })
  while paragraphs[1] and streamed:find(gist(paragraphs[1]), 1, true) do
    table.remove(paragraphs, 1)
  end
  if paragraphs[1] then table.insert(M.of(run), { kind = 'text', text = table.concat(paragraphs, '\n\n') }) end
end

---@param run patchbay.Run
function M.take_record(run)
  for index = (remarks_taken[run.id] or 1) + 1, #run.dialogue do
    local remark = run.dialogue[index]
    local function is_echo(event) return event.is_unconfirmed and event.text == remark.text end
    local echo = vim.iter(M.of(run.id)):find(is_echo)
    if remark.speaker == 'agent' then
      -- An open question is drawn with its buttons.
      if run.question and index == #run.dialogue then break end
      add_unless_streamed(run.id, remark.text)
    elseif echo then
      echo.is_unconfirmed = nil
    else
      M.add(run.id, { kind = 'user', text = remark.text })
    end
    remarks_taken[run.id] = index
  end
  if run.status == 'running' or has_ended[run.id] then return end
  has_ended[run.id] = true
  add_unless_streamed(run.id, run.output)
end

return M
