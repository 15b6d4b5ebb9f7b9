export * as Faults from "./Faults.ts"
export * as MockAgent from "./MockAgent.ts"
export * as Recording from "./Recording.ts"
export * as TestModel from "./TestModel.ts"
