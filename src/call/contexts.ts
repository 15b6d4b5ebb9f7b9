/**
 * Where a call to a remote agent finds the A2A context to go on in, and leaves the one that the agent gives.
 */
import type * as Latch from "effect/Latch"
import type { Frame } from "./frame.ts"

/** The contexts of one conversation. A `peer` names one agent at one URL, so an id never goes to another server. */
export interface Contexts {
  /** Set if the caller chose the context. It then goes to our own servers too, and is not dropped when it is refused. */
  readonly isChosen?: true
  /** For each peer, the first call that is waiting to be given a context. Calls beside it wait too, and then join it. */
  firstCalls?: Map<string, Latch.Latch>
  /** Whether a call belongs to the conversation. */
  includes(call: Frame): boolean
  get(peer: string): string | undefined
  /** `undefined` makes the next call start afresh. */
  set(call: Frame, peer: string, contextId: string | undefined): void
}

/** The name of the journal's note that holds the contexts which were given under the step or the call `key`. */
export const contextsNote = (key: string): string => `contexts ${key}`
