-- Argo CD's health of a ClusterExtension, ClusterExtensionModel, ClusterCatalog or ExtensionAction, which it passes in as `obj`.
-- It uses none of Lua's libraries, which Argo CD leaves closed by default.

local function condition(kind)
  for _, found in ipairs(obj.status.conditions or {}) do
    if found.type == kind then
      return found
    end
  end
  return {}
end

if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Waiting for the spec to be observed" }
end

local ready, stalled = condition("Ready"), condition("Stalled")
if obj.spec.paused then
  return { status = "Suspended", message = "It is paused" }
elseif ready.reason == "AwaitingApproval" then
  return { status = "Suspended", message = ready.message }
elseif stalled.status == "True" then
  return { status = "Degraded", message = stalled.message }
elseif ready.status == "True" then
  return { status = "Healthy", message = ready.message }
end
return { status = "Progressing", message = ready.message }
