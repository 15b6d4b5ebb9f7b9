/**
 * The one way in which a tool runs, whatever the entry point:
 * active? → read arguments → validate → resolve → authorize → approval → execute → result.
 */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import {
  childFrame,
  emit,
  emitWithoutWaiting,
  type EventBody,
  type Frame,
  inFrame,
  nextKey,
  setFrame
} from "../call/frame.ts"
import { CurrentGateRecorder, type GateRecorder } from "../call/journal.ts"
import { approvalId } from "../call/key.ts"
import { attempt } from "../call/options.ts"
import { yielding } from "../call/permit.ts"
import { requestInput } from "../call/requestInput.ts"
import { runStep, type Step } from "../call/step.ts"
import {
  Cancelled,
  Cycle,
  Denied,
  Inactive,
  InvalidJson,
  markAsLeft,
  NotAnObject,
  SchemaMismatch,
  TooDeep,
  ToolError,
  type ToolReason,
  Unauthorized
} from "../errors/ToolError.ts"
import { Part } from "../message/Message.ts"
import { readArguments } from "../schema/arguments.ts"
import type { Compiled, JsonSchema } from "../schema/compile.ts"
import { maxDepth } from "../schema/json.ts"
import { isTooDeep } from "../schema/validate.ts"
import { toBoolean } from "../support/faults.ts"
import { isActive, resolveInput } from "../support/modelTools.ts"
import type { Gate, Tool } from "./definition.ts"
import { asToolError, execute, failing, stepKey } from "./execution.ts"

export interface Request {
  /** The name that the caller knows the tool by. */
  readonly name: string
  readonly input: unknown
  /** Whether `input` is a model's arguments, still to be read, rather than a value in the schema's own form. */
  readonly fromModel?: boolean | undefined
  /** Default: the caller's next position. */
  readonly key?: string | undefined
  /** Files and data that come with the input. */
  readonly attachments?: ReadonlyArray<Part> | undefined
  /** Leaves out `ToolStarted` and `ToolFinished`, for a call that no model or tool made. */
  readonly quiet?: boolean | undefined
  /** Wraps the execution once the gates have passed, and may run it again with the number of the restart. */
  readonly supervise?: ((tool: Tool, call: Frame, run: (restart: number) => Outcome) => Outcome) | undefined
  /** Hears the result or the error's message at once, before a slow reader can delay it. */
  readonly onOutcome?: ((parts: ReadonlyArray<Part>, isError: boolean) => void) | undefined
}

type Outcome = Effect.Effect<ReadonlyArray<Part>, ToolError>

const noParts: ReadonlyArray<Part> = []
const Parts = Schema.Array(Part)

/** Deeper input would overflow the stack of the code that digests, stores or sends it. */
const checkDepth = (name: string, input: unknown): Result.Result<unknown, ToolError> => {
  if (!isTooDeep(input)) return Result.succeed(input)
  const issues = [{ path: "", message: `nests deeper than ${maxDepth} levels` }]
  return Result.fail(new ToolError({ tool: name, reason: new SchemaMismatch({ issues }) }))
}

/** Reads a model's arguments, undoing whatever was rewritten to make the schema portable. */
export const read = (name: string, schema: JsonSchema, raw: unknown): Result.Result<unknown, ToolError> =>
  Result.match(readArguments(schema, raw), {
    onSuccess: (input) => checkDepth(name, input),
    onFailure: ({ detail, kind }) => {
      const reason = kind === "invalidJson" ? new InvalidJson({ detail }) : new NotAnObject({ detail })
      return Result.fail(new ToolError({ tool: name, reason }))
    }
  })

export const validate = <A>(name: string, schema: Compiled<A>, input: unknown): Effect.Effect<A, ToolError> =>
  Effect.mapError(
    schema.decode(input),
    (issues) => new ToolError({ tool: name, reason: new SchemaMismatch({ issues }) })
  )

/** By default, the agent whose model made the call. A skill that nothing else calls is its own agent's stage. */
const stageOf = ({ frame: { path, tree }, tool }: Pending): string =>
  tree.stageId ?? (tool.skill && path.at(-2)) ?? path.at(-1) ?? "default"

const resolve = (call: Pending, decoded: unknown): Effect.Effect<unknown, ToolError> =>
  asToolError(
    call.name,
    failing(() => resolveInput(call.tool, decoded, stageOf(call)))
  )

/** The stages before execution. They give what the tool is to be run with. */
const checkGates = Effect.fnUntraced(function* (call: Pending, unreadable: ToolError | undefined, wasAsked: boolean) {
  const { name, tool } = call
  yield* checkActive(call)
  yield* checkPath(call)
  if (unreadable !== undefined) return yield* unreadable

  const decoded = yield* validate(name, tool.inputSchema, call.input)
  const input = tool.resolve === undefined ? decoded : yield* resolve(call, decoded)
  yield* checkAuthorized(call, input)
  yield* checkApproved(call, input, wasAsked)
  return input
})

const perform = ({ frame, input: sent, name, tool }: Pending, input: unknown, restart: number): Outcome => {
  const attempt = restart === 0 ? frame : { ...frame, restart }
  const step: Step<ReadonlyArray<Part>, ToolError> = {
    key: stepKey(attempt),
    kind: tool.skill ? "agent" : "tool",
    agentId: frame.path.at(-1) ?? "",
    name: tool.skill?.name ?? tool.viewOf ?? tool.id,
    input: sent,
    idempotent: tool.idempotent === true,
    composite: tool.skill?.composite,
    reattaches: tool.skill?.reattaches,
    success: Parts,
    error: ToolError
  }
  const stepped = runStep(frame.tree.executor, step, execute(tool, name, input))
  return restart === 0 ? stepped : inFrame(attempt, stepped)
}

/** The input of a call that a replay only goes over. It has ended, so its schema can no longer refuse it. */
const skipGates = (call: Pending): Effect.Effect<unknown> =>
  Effect.suspend(() => validate(call.name, call.tool.inputSchema, call.input)).pipe(
    Effect.flatMap((decoded) => resolve(call, decoded)),
    Effect.orElseSucceed(() => call.input)
  )

const stages = (
  call: Pending,
  { supervise }: Request,
  unreadable: ToolError | undefined,
  keeper: GateRecorder | undefined
): Outcome => {
  const admitted = keeper
    ? keeper((wasAsked) => checkGates(call, unreadable, wasAsked), skipGates(call))
    : checkGates(call, unreadable, false)
  return Effect.flatMap(admitted, (input) =>
    supervise ? supervise(call.tool, call.frame, (restart) => perform(call, input, restart)) : perform(call, input, 0)
  )
}

const errorParts = (error: ToolError): ReadonlyArray<Part> => [{ type: "text", text: error.message }]

/** Tells the caller of the outcome. */
const tell = (frame: Frame, { onOutcome }: Request, exit: Exit.Exit<ReadonlyArray<Part>, ToolError>): void => {
  frame.watch?.resetIdle()
  if (Exit.isSuccess(exit)) return onOutcome?.(exit.value, false)
  const error = Option.getOrUndefined(Cause.findErrorOption(exit.cause))
  if (error === undefined) return
  markAsLeft(error)
  onOutcome?.(errorParts(error), true)
}

/** Puts the call between its `ToolStarted` and `ToolFinished` events. */
const announced = (frame: Frame, { name, quiet }: Request, outcome: Outcome): Outcome => {
  if (quiet || frame.tree.sink === undefined) return outcome
  const failed = (error: ToolError): EventBody => ({
    _tag: "ToolFinished",
    name,
    parts: errorParts(error),
    error: error.reason._tag
  })
  const cancelled = (): Effect.Effect<void> =>
    emitWithoutWaiting(frame, failed(new ToolError({ tool: name, reason: new Cancelled({}) })))
  return emit(frame, { _tag: "ToolStarted", name, input: frame.input }).pipe(
    Effect.andThen(outcome),
    Effect.onInterrupt(cancelled),
    Effect.matchEffect({
      onSuccess: (parts) => Effect.as(emit(frame, { _tag: "ToolFinished", name, parts }), parts),
      onFailure: (error) => Effect.andThen(emit(frame, failed(error)), error)
    })
  )
}

/** Calls a tool from the frame `caller`, which gives up its permit meanwhile. */
export const invoke = <R>(
  caller: Frame,
  required: Tool<R>,
  request: Request
): Effect.Effect<ReadonlyArray<Part>, ToolError, R> =>
  Effect.withFiber((fiber) => {
    // Steps and middleware do not track requirements: the result's type asks for them on the tool's behalf.
    const tool = required as Tool
    const { name } = request
    const given = request.fromModel
      ? read(name, tool.inputSchema.jsonSchema, request.input)
      : Result.succeed(request.input)
    const input = Result.isSuccess(given) ? given.success : request.input
    const frame: Frame = {
      tree: caller.tree,
      key: request.key ?? nextKey(caller),
      parentKey: caller.key,
      // A spread would leave room for sixteen more.
      path: tool.skill ? caller.path.concat(tool.skill.card.agentId) : caller.path,
      card: tool.skill?.card ?? caller.card,
      tool: name,
      input,
      attachments: request.attachments ?? noParts,
      restart: 0,
      watch: caller.watch,
      permit: undefined,
      children: { count: 0 }
    }
    const unreadable = Result.isFailure(given) ? given.failure : undefined
    const outer = fiber.context
    const staged = Effect.suspend(() => {
      setFrame(fiber, frame)
      return stages({ tool, name, input, frame }, request, unreadable, fiber.getRef(CurrentGateRecorder))
    })
    const outcome = Effect.onExitPrimitive(staged, (exit) => {
      fiber.setContext(outer)
      tell(frame, request, exit)
    })
    return yielding(caller.permit, announced(frame, request, outcome))
  })

/** Ends a call that has no tool to run, with the same events as any other. */
export const reject = (caller: Frame, request: Request, reason: ToolReason): Outcome =>
  Effect.suspend(() => {
    const frame = { ...childFrame(caller, request.key ?? nextKey(caller)), input: request.input }
    const outcome: Outcome = Effect.fail(new ToolError({ tool: request.name, reason }))
    return announced(
      frame,
      request,
      Effect.onExitPrimitive(outcome, (exit) => {
        tell(frame, request, exit)
      })
    )
  })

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
      Effect.flatMap(verdict, (value) => failing(() => toBoolean(gate, value)))
    )
  )

const consult = (gate: Gate<unknown>, input: unknown, { path, tree }: Frame): Effect.Effect<boolean, unknown> =>
  attempt(() => gate(input, { context: tree.context, metadata: tree.metadata, path }))

export const checkActive = (call: Pending): Effect.Effect<void, ToolError> => {
  if (call.tool.active === undefined || call.tool.active === true) return Effect.void
  const verdict = failing(() => isActive(call.tool, call.frame.tree.context))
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
