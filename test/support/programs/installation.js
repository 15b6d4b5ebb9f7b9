import * as Support from "effect-troupe/support"

const service = {
  id: "service",
  description: "Looks after services",
  tools: [{ id: "health" }],
  uses: [{ id: "dashboard", requiredToolIds: ["health"], optionalToolIds: [] }]
}
const catalog = Support.defineCapabilityCatalog([service], { toolReferences: ({ uses }) => uses })

const steps = Support.defineRegistrationCatalog([
  { id: "service", register: (parts) => parts.push(catalog.require("service").id) },
  { id: "status-view", when: (parts) => parts.includes("service"), register: (parts) => parts.push("status-view") }
])
const parts = []
steps.install(parts)
console.log(parts)
