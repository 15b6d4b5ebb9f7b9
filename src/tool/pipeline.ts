/**
 * The one way in which a tool runs, whatever the entry point:
 * active? → read arguments → validate → resolve → authorize → approval → execute → result.
 */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { childFrame, emit, emitWithoutWaiting, type EventBody, type Frame, inFrame, nextKey } from "../call/frame.ts"
import { yielding } from "../call/permit.ts"
import { runStep } from "../call/step.ts"
import { ToolError } from "../call/ToolError.ts"
import { Cancelled, InvalidJson, NotAnObject, SchemaMismatch, type ToolReason } from "../call/toolReasons.ts"
import { Part } from "../message/Message.ts"
import { readArguments } from "../schema/arguments.ts"
import type { Compiled, JsonSchema } from "../schema/compile.ts"
import { resolveInput } from "../support/registration.ts"
import type { Tool } from "./definition.ts"
import { asToolError, execute } from "./execution.ts"
import { checkActive, checkApproved, checkAuthorized, checkPath, type Pending } from "./gates.ts"

export interface Request {
  /** The name that the caller knows the tool by. */
  readonly name: string
  readonly input: unknown
  /** Whether `input` is a model's arguments, still to be read, rather than a value in the schema's own form. */
  readonly fromModel?: boolean | undefined
  /** Default: the caller's next position. */
  readonly key?: string | undefined
}

type Outcome = Effect.Effect<ReadonlyArray<Part>, ToolError>

const Parts = Schema.Array(Part)

/** Reads a model's arguments, undoing whatever was rewritten to make the schema portable. */
export const read = (name: string, schema: JsonSchema, raw: unknown): Result.Result<unknown, ToolError> =>
  Result.mapError(readArguments(schema, raw), ({ detail, kind }) => {
    const reason = kind === "invalidJson" ? new InvalidJson({ detail }) : new NotAnObject({ detail })
    return new ToolError({ tool: name, reason })
  })

export const validate = <A>(name: string, schema: Compiled<A>, input: unknown): Effect.Effect<A, ToolError> =>
  Effect.mapError(
    schema.decode(input),
    (issues) => new ToolError({ tool: name, reason: new SchemaMismatch({ issues }) })
  )

/** By default, the agent whose model made the call. A skill that nothing else calls is its own agent's stage. */
const stageOf = ({ frame: { path, tree }, tool }: Pending): string =>
  tree.stageId ?? (tool.skill && path.at(-2)) ?? path.at(-1) ?? "default"

const stages = Effect.fnUntraced(function* (call: Pending, unreadable: ToolError | undefined) {
  const { frame, name, tool } = call
  const agentId = frame.path.at(-1) ?? ""
  yield* checkActive(call)
  yield* checkPath(call)
  if (unreadable !== undefined) return yield* unreadable

  const decoded = yield* validate(name, tool.inputSchema, call.input)
  const input =
    tool.resolve === undefined
      ? decoded
      : yield* asToolError(
          name,
          Effect.sync(() => resolveInput(tool, decoded, stageOf(call)))
        )
  yield* checkAuthorized(call, input)
  yield* checkApproved(call, input)

  return yield* runStep(
    frame.tree.executor,
    {
      key: frame.key,
      kind: tool.skill ? "agent" : "tool",
      agentId,
      name: tool.skill?.name ?? tool.viewOf ?? tool.id,
      input: call.input,
      idempotent: tool.idempotent === true,
      success: Parts,
      error: ToolError
    },
    execute(tool, name, input)
  )
})

const failureEvent = (name: string, error: ToolError): EventBody => ({
  _tag: "ToolFinished",
  name,
  parts: [{ type: "text", text: error.message }],
  error: error.reason._tag
})

/** Puts a call between its `ToolStarted` and `ToolFinished` events. */
const reported = (frame: Frame, name: string, input: unknown, outcome: Outcome): Outcome => {
  if (frame.tree.sink === undefined)
    return Effect.ensuring(
      outcome,
      Effect.sync(() => frame.watch?.heard())
    )
  const cancelled = (): Effect.Effect<void> =>
    emitWithoutWaiting(frame, failureEvent(name, new ToolError({ tool: name, reason: new Cancelled({}) })))
  return emit(frame, { _tag: "ToolStarted", name, input }).pipe(
    Effect.andThen(Effect.exit(outcome).pipe(Effect.onInterrupt(cancelled))),
    Effect.flatMap((exit) => {
      if (Exit.isSuccess(exit))
        return Effect.as(emit(frame, { _tag: "ToolFinished", name, parts: exit.value }), exit.value)
      const error = Cause.findError(exit.cause)
      return Effect.andThen(
        Result.isSuccess(error) ? emit(frame, failureEvent(name, error.success)) : cancelled(),
        exit
      )
    })
  )
}

/** Calls a tool from the frame `caller`, which gives up its permit meanwhile. */
export const invoke = <R>(
  caller: Frame,
  required: Tool<R>,
  request: Request
): Effect.Effect<ReadonlyArray<Part>, ToolError, R> =>
  Effect.suspend(() => {
    // Steps and middleware do not track requirements: the result's type asks for them on the tool's behalf.
    const tool = required as Tool
    const { name } = request
    const frame: Frame = {
      ...childFrame(caller, request.key ?? nextKey(caller)),
      ...(tool.skill && { path: [...caller.path, tool.skill.card.agentId], card: tool.skill.card }),
      tool: name,
      permit: undefined
    }
    const given = request.fromModel
      ? read(name, tool.inputSchema.jsonSchema, request.input)
      : Result.succeed(request.input)
    const input = Result.getOrElse(given, () => request.input)
    const outcome = stages({ tool, name, input, frame }, Result.isFailure(given) ? given.failure : undefined)
    return yielding(caller.permit, reported(frame, name, input, inFrame(frame, outcome)))
  })

/** Ends a call that has no tool to run, with the same events as any other. */
export const reject = (caller: Frame, request: Request, reason: ToolReason): Outcome =>
  Effect.suspend(() => {
    const frame = childFrame(caller, request.key ?? nextKey(caller))
    return reported(frame, request.name, request.input, Effect.fail(new ToolError({ tool: request.name, reason })))
  })
