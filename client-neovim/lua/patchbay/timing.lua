-- Putting work off, so that it does not get between two keystrokes.
local M = {}

---`work` runs once the calls have stopped for that long.
---@param milliseconds integer
---@param work fun()
function M.after_pause(milliseconds, work)
  local timer = assert(vim.uv.new_timer())
  return function() timer:start(milliseconds, 0, vim.schedule_wrap(work)) end
end

---`work` runs at most once in that time, however many calls there are.
---@param milliseconds integer
---@param work fun()
function M.at_most_every(milliseconds, work)
  local timer = assert(vim.uv.new_timer())
  return function()
    if not timer:is_active() then timer:start(milliseconds, 0, vim.schedule_wrap(work)) end
  end
end

local held_back ---@type fun()[]?

---`work` may wait, as a formatter does while a file is written. Meanwhile nothing `in_turn` may change the windows.
---@param work fun()
function M.undisturbed(work)
  if held_back then return work() end
  held_back = {}
  local is_done, cause = pcall(work)
  local waiting = held_back
  held_back = nil
  for _, other in ipairs(waiting) do
    M.in_turn(other)
  end
  if not is_done then error(cause, 0) end
end

---@param work fun()
function M.in_turn(work)
  if held_back then
    table.insert(held_back, work)
  else
    work()
  end
end

return M
