export * as Durable from "./Durable.ts"
export { DurableError } from "./DurableError.ts"
