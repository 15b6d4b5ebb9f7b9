import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { runCallback } from "../call/options.ts"
import type { Gate, Tool } from "./definition.ts"

/** A copy of the tool whose gates and `execute` run with `services`. */
export const withServices = <R>(tool: Tool<R>, services: Context.Context<R>): Tool => {
  const { authorize, needsApproval } = tool
  const bind =
    (gate: Gate<unknown, R>): Gate<unknown> =>
    (input, call) =>
      Effect.provideContext(
        runCallback(() => gate(input, call)),
        services
      )
  // Not a spread: adding keys after one gives each tool its own hidden class in V8, which slows large catalogs.
  return Object.assign({}, tool, {
    authorize: authorize && bind(authorize),
    needsApproval: typeof needsApproval === "function" ? bind(needsApproval) : needsApproval,
    execute: (input: unknown) =>
      Effect.provideContext(
        Effect.suspend(() => tool.execute(input)),
        services
      )
  })
}
