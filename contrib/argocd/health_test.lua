-- Runs health.lua with no more of Lua than it may count on: lua contrib/argocd/health_test.lua

local script = arg[0]:gsub("_test%.lua$", ".lua")

local function health(spec, status)
  local sandbox = { ipairs = ipairs, obj = { metadata = { generation = 2 }, spec = spec, status = status } }
  local chunk = assert(loadfile(script, "t", sandbox))
  if setfenv then -- Lua 5.1, which Argo CD speaks
    setfenv(chunk, sandbox)
  end
  return chunk()
end

local function observed(generation, ...)
  return { observedGeneration = generation, conditions = { ... } }
end

local ready = { type = "Ready", status = "True", message = "installed" }
local unready = { type = "Ready", status = "False", message = "rolling out" }
local stalled = { type = "Stalled", status = "True", message = "bad config" }

for name, case in pairs({
  ["a new object"] = { {}, nil, "Progressing" },
  ["the default status"] = { {}, { observedGeneration = -1 }, "Progressing" },
  ["no conditions yet"] = { {}, { observedGeneration = 2 }, "Progressing" },
  ["a stale success"] = { {}, observed(1, ready), "Progressing" },
  ["a stale failure"] = { {}, observed(1, unready, stalled), "Progressing" },
  ["a success"] = { {}, observed(2, ready), "Healthy", "installed" },
  ["a rollout"] = { {}, observed(2, unready), "Progressing", "rolling out" },
  ["a dead end"] = { {}, observed(2, unready, stalled), "Degraded", "bad config" },
  ["a stage that waits for a person"] = { {}, observed(2, { type = "Ready", reason = "AwaitingApproval" }), "Suspended" },
  ["a pause"] = { { paused = true }, observed(2, ready), "Suspended" },
}) do
  local found = health(case[1], case[2])
  assert(found.status == case[3], name .. " is " .. found.status)
  assert(case[4] == nil or found.message == case[4], name .. " says " .. tostring(found.message))
end
print("the health check passes")
