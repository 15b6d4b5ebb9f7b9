/**
 * The calls of one step, under their agent's failure policy.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { atWork, emit, type Frame } from "../call/frame.ts"
import { runStep } from "../call/step.ts"
import { RestartLimit } from "../errors/RunError.ts"
import { isRefusal, type ToolError, Truncated, withCause } from "../errors/ToolError.ts"
import { type Part, type ToolCall, toText } from "../message/Message.ts"
import { isRepeatable } from "../tool/execution.ts"
import type { OfferedTools } from "../tool/plan.ts"
import { reject, type Request } from "../tool/pipeline.ts"
import type { Spec } from "./definition.ts"
import { resultOf, type Log } from "./log.ts"
import { makeIntensity, type Restart } from "./restarts.ts"

export interface Turn {
  /** The key of the model step that made the calls. */
  readonly key: string
  readonly calls: ReadonlyArray<ToolCall>
  /** Where the first call's result stands in the log. */
  readonly position: number
  /** Whether the reply was cut short, so that none of its calls can be trusted. */
  readonly isCut: boolean
}

/** A mistake, a refusal and a question are no faults: under every policy the model reads them and goes on. */
const isForModel = ({ reason }: ToolError): boolean => isRefusal(reason) || reason._tag === "Unanswered"

/** A restart never renews a budget, so it would only fail again. */
const isOutOfTokens = ({ reason }: ToolError): boolean => reason._tag === "Failed" && reason.code === "BudgetSpent"

/** The failures that came after the last restart that their supervisor allows. */
const spent = new WeakSet<ToolError>()

const supervisor = (policy: Restart): NonNullable<Request["supervise"]> => {
  const nextWait = makeIntensity(policy)
  return (tool, call, run) => {
    const from = (restart: number): ReturnType<typeof run> =>
      Effect.catch(run(restart), (error) => {
        const resumes = tool.skill?.resumable === true && !isForModel(error)
        if (isOutOfTokens(error) || (!resumes && !isRepeatable(tool, error.reason))) return Effect.fail(error)
        const decide = Effect.flatMap(nextWait(error), (wait) =>
          wait === undefined
            ? Effect.succeed(false)
            : emit(call, { _tag: "Retrying", attempt: restart + 1, error: error.message }).pipe(
                Effect.andThen(Effect.sleep(wait)),
                Effect.as(true)
              )
        )
        const decision = runStep(
          call.tree.executor,
          {
            key: `${call.key}:restart${restart + 1}`,
            kind: "decision",
            agentId: call.path.at(-1) ?? "",
            name: "restart",
            input: { tool: tool.id },
            idempotent: true,
            success: Schema.Boolean,
            error: Schema.Never
          },
          decide
        )
        return Effect.flatMap(decision, (again) => (again ? from(restart + 1) : (spent.add(error), Effect.fail(error))))
      })
    return from(0)
  }
}

/** Makes the function that runs each step's calls, side by side. Each result is kept as soon as it arrives. */
export const makeToolTurn = (
  { maxResultSize, onFailure }: Spec,
  frame: Frame,
  tools: OfferedTools,
  log: Log
): ((turn: Turn) => Effect.Effect<unknown, ToolError | RestartLimit>) => {
  const supervise = typeof onFailure === "object" ? supervisor(onFailure) : undefined

  const escalation = (error: ToolError): Effect.Effect<void, ToolError | RestartLimit> => {
    if (typeof onFailure === "object" && spent.has(error)) {
      return withCause(new RestartLimit({ maxRestarts: onFailure.maxRestarts, detail: error.message }), error)
    }
    return onFailure === "escalate" && !isForModel(error) ? error : Effect.void
  }

  // The agent gives up its permit once for the whole step, not for each call.
  const caller = atWork(frame, frame.watch, undefined)
  return ({ calls, isCut, key, position }) => {
    const run = (call: ToolCall, index: number): Effect.Effect<unknown, ToolError | RestartLimit> => {
      const onOutcome: Request["onOutcome"] = (parts, isError) =>
        log.replace(position + index, resultOf(call, clip(parts, maxResultSize), isError))
      const request = {
        name: call.name,
        input: call.arguments,
        fromModel: true,
        key: `${key}.${index}`,
        supervise,
        onOutcome
      }
      const outcome = isCut ? reject(caller, request, new Truncated()) : tools.call(caller, request)
      return Effect.catch(outcome, escalation)
    }
    // Most steps make one call, and `forEach` would hold more memory than the rest of the turn while it waits.
    const only = calls.length === 1 ? calls[0] : undefined
    const all = only ? run(only, 0) : Effect.forEach(calls, run, { concurrency: calls.length, discard: true })
    return frame.permit?.yielding(all) ?? all
  }
}

let segmenter: Intl.Segmenter | undefined

/** Keeps at most `size` UTF-16 units of a result's text and data, cut between whole characters. Files stay whole. */
export const clip = (parts: ReadonlyArray<Part>, size: number): ReadonlyArray<Part> => {
  const text = toText(parts.filter(({ type }) => type !== "file"))
  if (text.length <= size) return parts
  segmenter ??= new Intl.Segmenter()
  const end = segmenter.segment(text.slice(0, size + 2)).containing(size)?.index ?? size
  const note = `[The result was cut: only ${end} of its ${text.length} characters are shown.]`
  return [{ type: "text", text: `${text.slice(0, end)}\n${note}` }, ...parts.filter(({ type }) => type === "file")]
}
