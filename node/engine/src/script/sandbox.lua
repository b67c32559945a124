-- Builds what scripts see. It runs once, among Lua's real globals, and gets the libraries that are
-- written in Rust. It returns the globals, their read-only face, and a function to load a library.
local native = ...

local concat, pairs, rawget, setmetatable = table.concat, pairs, rawget, setmetatable
local raw_pcall, raw_xpcall, type = pcall, xpcall, type
local loadstring, stopped = native.loadstring, native.stopped

-- An empty table that shows `contents` and refuses writes. The mark in its metatable lets rawset,
-- pairs and their kin recognise it.
local function face(contents)
  local meta = { native.mark, __index = contents, __newindex = native.refuse_write }
  return setmetatable({}, meta), meta
end

-- What getmetatable shows in place of the real thing.
local function decoy(index)
  local table, meta = face({ __index = index })
  meta.__metatable = false
  return table
end

local function sealed(contents)
  local table, meta = face(contents)
  meta.__metatable = decoy(table)
  return table
end

local function strict(contents)
  return setmetatable(contents, { __index = native.refuse_read })
end

-- pcall hands over the text of an error reply, not the table that carries it.
local function settle(ok, ...)
  if not ok and type((...)) == "table" and type(rawget((...), "err")) == "string" then
    return false, rawget((...), "err")
  end
  return ok, ...
end

local globals = {
  loadstring = loadstring,
  pairs = native.pairs,
  os = sealed({ clock = os.clock }),
}

function globals.pcall(...)
  return settle(raw_pcall(...))
end

-- Nothing can interrupt a handler that the order to stop has set off, so it is skipped then.
function globals.xpcall(body, handler)
  return raw_xpcall(body, function(failure)
    if stopped() then return failure end
    return handler(failure)
  end)
end

function globals.load(read, name)
  local pieces = {}
  for piece in read do
    if piece == "" then break end
    pieces[#pieces + 1] = piece
  end
  return loadstring(concat(pieces), name or "=(load)")
end

for name in ([[_VERSION assert collectgarbage error gcinfo getmetatable ipairs next rawequal rawget
  rawset select setmetatable tonumber tostring type unpack]]):gmatch("%S+") do
  globals[name] = _G[name]
end

math.random, math.randomseed = native.random, native.randomseed
for name in ("coroutine math string table"):gmatch("%S+") do
  globals[name] = sealed(_G[name])
end
getmetatable("").__metatable = decoy(globals.string)

for name, library in pairs(native.libraries) do
  globals[name] = sealed(library)
end

local view = sealed(strict(globals))
globals._G = view

local loading = strict({ redis = sealed(strict(native.loading)) })
local show = native.show

return globals, function(library)
  show(view, loading)
  library()
end, view
