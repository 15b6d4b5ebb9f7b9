/**
 * What the pipeline and the loop ask of the journal of a suspended or durable run. A plain run has none.
 * The folder `journal` implements it.
 */
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { ToolError } from "../errors/ToolError.ts"
import type { Answer, InputRequest } from "../message/inputRequest.ts"
import { Usage } from "../message/usage.ts"
import type { Frame } from "./frame.ts"
import type { Step } from "./step.ts"

/** What makes a call of hand-written code the same call when that code runs again. */
export interface CallIdentity {
  /** The name that the caller knows the tool by. */
  readonly name: string
  readonly input: unknown
  /** What else the call is given: its attachments, or the history that a nested run starts from. */
  readonly extras: ReadonlyArray<unknown>
  /** Whether it calls a model-driven agent. */
  readonly isRun?: boolean | undefined
  /** The step that it will be, if there is a tool to run. */
  readonly step?: Pick<Step, "kind" | "agentId" | "name" | "input"> | undefined
}

/** A task on a remote agent, as far as it takes to find or cancel it again. Headers are never stored. */
export const StoredTask = Schema.Struct({
  agentId: Schema.String,
  /** How many earlier tries of the same step had failed. */
  retry: Schema.Natural,
  /** Absent until the agent has named the task. */
  taskId: Schema.optionalKey(Schema.String),
  /** Absent in a record from format 1. The URL has no user info or query, which may hold a secret. */
  protocol: Schema.optionalKey(
    Schema.Struct({
      url: Schema.String,
      binding: Schema.Literals(["JSONRPC", "HTTP+JSON"]),
      version: Schema.Literals(["1.0", "0.3"]),
      tenant: Schema.optionalKey(Schema.String),
      extension: Schema.Boolean
    })
  ),
  /** The latest total that the task has reported. */
  usage: Schema.optionalKey(Usage),
  /** How many events of a durable task had been passed on. */
  offset: Schema.optionalKey(Schema.Natural),
  /** Whether the task is known to have ended, so that there is nothing to cancel. */
  hasEnded: Schema.optionalKey(Schema.Boolean)
})
export type StoredTask = typeof StoredTask.Type

/** Lets a remote call find its task again after its run has been away. */
export interface Checkpoint {
  /**
   * What an earlier attempt at the run left, if that attempt had begun the step. The first try of the step takes it,
   * since each retry starts a new task.
   */
  earlier: { readonly task: StoredTask | undefined } | undefined
  /** Queues the record of the current task. */
  readonly save: (task: StoredTask) => void
  /** Waits until all that is queued has been stored. */
  readonly flush: Effect.Effect<void>
  /** Whether an interrupt only means that the run is going away for now, so that the task must go on. */
  readonly isLeaving: () => boolean
}

/** A piece of work that is given the frame to run in. */
export type InFrame<A, E, R = never> = (frame: Frame) => Effect.Effect<A, E, R>

/** The checks before a call runs. Either effect gives the input that the tool is to be run with. */
export interface Gates {
  /** `wasAsked` says that an earlier attempt at the run asked a person to approve the call. */
  readonly check: (wasAsked: boolean) => Effect.Effect<unknown, ToolError>
  /** For a call that has ended, which a replay only goes over. */
  readonly skip: Effect.Effect<unknown>
}

/** A run's journal, as one branch of its call tree sees it. Each frame's tree has the one for that branch. */
export interface Journal {
  /** The key of a call that hand-written code makes from `caller`. An equal call gets it again in every replay. */
  keyOfCall(caller: Frame, identity: CallIdentity): string
  /** The same for a question, which is known by its `id` or else by its text. */
  keyOfQuestion(caller: Frame, text: string, id: string | undefined): Effect.Effect<string>
  /** Counts `work` as a branch, so that the run does not suspend in the middle of it. */
  branch<A, E, R>(frame: Frame, work: InFrame<A, E, R>): Effect.Effect<A, E, R>
  /** Runs branches side by side until one fails. All count from the start, and a failed one until the rest have stopped. */
  branches<E>(frame: Frame, works: ReadonlyArray<InFrame<unknown, E>>): Effect.Effect<void, E>
  /** `branch` for all of the call at `key`. When the call ends, so do the requests that are open inside it. */
  call<A, E, R>(caller: Frame, key: string, work: InFrame<A, E, R>): Effect.Effect<A, E, R>
  /** Checks a call's gates, unless the call has ended before. One that was refused stays refused. */
  gates(call: Frame, gates: Gates): Effect.Effect<unknown, ToolError>
  /** Whether the step at `key` has ended, in this attempt or an earlier one. */
  hasFinished(key: string): boolean
  /** Whether a call's work had ended in an earlier attempt, so that a replay only goes over it. */
  isOver(call: Frame): boolean
  /** Gives a step's stored outcome, or else runs it through the middleware and stores what comes out. */
  step<A, E>(frame: Frame, step: Step<A, E>, run: Effect.Effect<A, E>): Effect.Effect<A, E>
  /** Stands around the whole of a request, and gives `announceAndWait` the wait for its answer. */
  request(
    frame: Frame,
    step: Step<Answer, never> & { readonly input: InputRequest },
    announceAndWait: (wait: Effect.Effect<Answer>) => Effect.Effect<Answer>
  ): Effect.Effect<Answer>
  /** A small fact that an earlier attempt, or this one, has noted. */
  note(name: string): Schema.Json | undefined
  /** Notes a fact that a replay could not learn again. It is stored before any step that ends after it. */
  setNote(name: string, value: Schema.Json): void
  /** Whether the run's events are stored too, as those of a durable run are. */
  readonly storesEvents: boolean
  /** Set inside the step of a remote call. */
  readonly checkpoint: Checkpoint | undefined
}
