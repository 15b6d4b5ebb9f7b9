export { anthropicToolsFault } from "./anthropicTools.ts"
export type { Fault, RuleOptions } from "./fault.ts"
export { chatToolsFault, responsesToolsFault } from "./openaiTools.ts"
