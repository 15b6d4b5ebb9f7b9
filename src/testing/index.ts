export * as Faults from "./Faults.ts"
export * as MockAgent from "./MockAgent.ts"
export * as TestModel from "./TestModel.ts"
