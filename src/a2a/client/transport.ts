import type * as Effect from "effect/Effect"
import type { Busy, Protocol, Unauthorized } from "../../errors/ToolError.ts"
import type { Message, StreamEvent } from "../protocol.ts"
import type { Exchange, Fault } from "./http.ts"

export type Failure = Fault | Busy | Unauthorized | Protocol

/** The answer to one request, as A2A 1.0 events. One that is not streamed is a single event. */
export interface Replies {
  readonly exchange: Exchange
  /** `null` at the end. */
  readonly next: Effect.Effect<StreamEvent | null, Failure>
}

/** One binding and version of A2A, behind the form of 1.0. Each method sends its request at once. */
export interface Transport {
  readonly address: string
  readonly streaming: boolean
  /** It never waits for the task to end, since only a task whose id is known can be cancelled. */
  send(message: Message, metadata?: Readonly<Record<string, unknown>>): Replies
  subscribe(taskId: string): Replies
  get(taskId: string): Replies
  cancel(taskId: string): Replies
}
