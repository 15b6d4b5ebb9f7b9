import { Support } from "effect-troupe"

const catalog = Support.defineCapabilityCatalog([
  { id: "service", description: "Looks after services", tools: [{ id: "health" }] }
])
console.log(catalog.ids(), catalog.findToolOwner("health")?.id)
