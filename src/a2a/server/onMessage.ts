/**
 * The low-level way to answer a message: in A2A's own terms, with no skill.
 */
import * as Effect from "effect/Effect"
import type { Returned } from "../../call/options.ts"
import { promiseWork } from "../../tool/promiseWork.ts"
import type * as Wire from "../protocol.ts"
import type { Task } from "./task.ts"

/** What `run` has of its task. */
export interface RawTask {
  /** Aborted when the task is cancelled or runs out of time. */
  readonly signal: AbortSignal
  /** Adds an artifact or replaces the one of that id. With `append`, it adds parts to it. `lastChunk` defaults to true. */
  artifact(artifact: Wire.Artifact, chunk?: { readonly append?: boolean; readonly lastChunk?: boolean }): Promise<void>
  /** Moves to input-required, and resolves to the message that answers. */
  ask(question: string): Promise<Wire.Message>
}

/** Completes its task, with the text that it returns as the last status message. A throw fails the task. */
export type Run = (task: RawTask) => PromiseLike<string | void> | string | void

/** A bare message with no task, a task that is rejected with this reason, or a task that `run` works on. */
export type RawReply =
  | { readonly reply: ReadonlyArray<Wire.Part> }
  | { readonly reject: string }
  | { readonly run: Run }

export type OnMessage = (
  message: Wire.Message,
  caller: { readonly principal: string | undefined }
) => Returned<RawReply | undefined>

/** `ask` waits for the task's next answer. */
export const runRaw = (
  task: Task,
  run: Run,
  ask: (question: string) => Effect.Effect<unknown>
): Effect.Effect<void, unknown> =>
  promiseWork((bridge) =>
    run({
      signal: bridge.signal,
      artifact: (artifact, chunk = {}) =>
        bridge.run(
          Effect.suspend(() => {
            const update = task.addArtifact(artifact, chunk)
            return update === undefined ? Effect.void : task.audience.publish(update)
          })
        ),
      ask: (question) =>
        bridge.run(
          Effect.flatMap(ask(question), () => (task.lastAnswer ? Effect.succeed(task.lastAnswer) : Effect.interrupt))
        )
    })
  ).pipe(Effect.map((text) => task.complete([], typeof text === "string" ? text : undefined)))
