import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { attempt } from "../call/callback.ts"
import type { Frame } from "../call/frame.ts"
import { approvalId } from "../call/inputRequest.ts"
import { requestInput } from "../call/requestInput.ts"
import { runStep } from "../call/step.ts"
import { ToolError } from "../call/ToolError.ts"
import { Cycle, Denied, Inactive, TooDeep, type ToolReason, Unauthorized } from "../call/toolReasons.ts"
import { verdict as toBoolean } from "../support/callbacks.ts"
import { isActive } from "../support/registration.ts"
import type { Gate, Tool } from "./definition.ts"
import { asToolError } from "./execution.ts"

/** A call on its way through the pipeline. */
export interface Pending {
  readonly tool: Tool
  readonly name: string
  /** As the caller sent it, before the schema converted it. */
  readonly input: unknown
  readonly frame: Frame
}

const refuse = ({ name }: Pending, reason: ToolReason): Effect.Effect<never, ToolError> =>
  Effect.fail(new ToolError({ tool: name, reason }))

/** A gate's verdict can change over time, so it is a step. */
const decide = (
  { frame, input, name }: Pending,
  gate: string,
  verdict: Effect.Effect<unknown, unknown>
): Effect.Effect<boolean, ToolError> =>
  runStep(
    frame.tree.executor,
    {
      key: `${frame.key}:${gate}`,
      kind: "decision",
      agentId: frame.path.at(-1) ?? "",
      name: gate,
      input: { tool: name, input },
      idempotent: true,
      success: Schema.Boolean,
      error: ToolError
    },
    asToolError(
      name,
      Effect.map(verdict, (value) => toBoolean(gate, value))
    )
  )

const consult = (gate: Gate<unknown>, input: unknown, { path, tree }: Frame): Effect.Effect<boolean, unknown> =>
  attempt(() => gate(input, { context: tree.context, metadata: tree.metadata, path }))

export const checkActive = (call: Pending): Effect.Effect<void, ToolError> => {
  if (call.tool.active === undefined || call.tool.active === true) return Effect.void
  const verdict = Effect.sync(() => isActive(call.tool, call.frame.tree.context))
  return Effect.flatMap(decide(call, "active", verdict), (yes) => (yes ? Effect.void : refuse(call, new Inactive())))
}

/** Why the last agent of this path may not be called, if it may not. */
const pathFault = ({ path, tree }: Frame): Cycle | TooDeep | undefined => {
  if (path.indexOf(path.at(-1) ?? "") < path.length - 1) return new Cycle({ path })
  return path.length > tree.maxDepth ? new TooDeep({ maxDepth: tree.maxDepth }) : undefined
}

export const checkPath = (call: Pending): Effect.Effect<void, ToolError> => {
  const fault = call.tool.skill && pathFault(call.frame)
  return fault === undefined ? Effect.void : refuse(call, fault)
}

export const checkAuthorized = (call: Pending, input: unknown): Effect.Effect<void, ToolError> => {
  const { authorize } = call.tool
  if (authorize === undefined) return Effect.void
  return Effect.flatMap(decide(call, "authorize", consult(authorize, input, call.frame)), (yes) =>
    yes ? Effect.void : refuse(call, new Unauthorized({}))
  )
}

const askForApproval = Effect.fnUntraced(function* (call: Pending) {
  const { frame, input, name } = call
  const answer = yield* requestInput(frame, {
    kind: "approval",
    id: approvalId(frame.tree.runId, frame.key),
    path: frame.path,
    question: `Allow ${name} to run with ${JSON.stringify(input)}?`,
    tool: name,
    input
  })
  if (answer === true) return
  return yield* refuse(call, new Denied(answer === false ? {} : { detail: answer ?? "nobody is there to approve it" }))
})

/** Once a person has been asked, their answer counts, though the tool may have ceased to need it since. */
export const checkApproved = (call: Pending, input: unknown, wasAsked: boolean): Effect.Effect<void, ToolError> => {
  const needsApproval = wasAsked || call.tool.needsApproval
  if (needsApproval === undefined || needsApproval === false) return Effect.void
  const approval = asToolError(call.name, askForApproval(call))
  if (typeof needsApproval !== "function") return approval
  return Effect.flatMap(decide(call, "needsApproval", consult(needsApproval, input, call.frame)), (yes) =>
    yes ? approval : Effect.void
  )
}
