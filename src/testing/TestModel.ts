/**
 * A scripted model that answers for every agent, so that a test never reaches a provider.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Executor from "../call/Executor.ts"
import { currentFrame } from "../call/frame.ts"
import { runCallback, type Returned } from "../call/options.ts"
import { insteadOfWork } from "../call/step.ts"
import * as Model from "../model/Model.ts"

/** Text, a whole reply, several calls at once, or an error. Retries take the next entry. */
type Said = string | Model.Reply | ReadonlyArray<Model.Reply> | Error

/** What the model does at one step: says something, or works it out from the request. */
export type Entry = Said | Effect.Effect<Said, unknown> | ((request: Model.Request) => Returned<Said>)

/** A script for each agent id: a list of entries, or one entry that answers every step. */
export type Scripts = Readonly<Record<string, ReadonlyArray<Entry> | Exclude<Entry, ReadonlyArray<unknown>>>>

/** A request as it was sent. */
export type SentRequest = Omit<Model.Request, "emit">

/** The record that `TestModel.layer` keeps. */
export interface TestModel {
  readonly requests: ReadonlyArray<SentRequest>
}

const TestModel = Context.Service<TestModel>("effect-troupe/TestModel")

/** What each agent's model has been sent so far, in order. */
export const requests: Effect.Effect<ReadonlyArray<SentRequest>, never, TestModel> = TestModel.useSync((self) => [
  ...self.requests
])

/** An entry that calls a tool. A string is sent as it is, so it can be broken JSON. Put several in an array to call at once. */
export const call = (name: string, input: unknown = {}): Model.Reply => ({
  toolCalls: [{ id: "", name, arguments: typeof input === "string" ? input : JSON.stringify(input) }]
})

const isList = <A>(value: A | ReadonlyArray<A>): value is ReadonlyArray<A> => Array.isArray(value)

const toReply = (said: Said): Effect.Effect<Model.Reply, Error> => {
  if (said instanceof Error) return Effect.fail(said)
  const usage = { inputTokens: 0, outputTokens: 0 }
  if (typeof said === "string") return Effect.succeed({ text: said, usage })
  return Effect.succeed(
    isList(said) ? { toolCalls: said.flatMap(({ toolCalls = [] }) => toolCalls), usage } : { usage, ...said }
  )
}

/**
 * Fails a step that the script has no entry for, and logs that too. A sub-agent's failure goes only to its caller's
 * model, whose script may go on as if nothing had happened.
 */
const unscripted = (message: string): Effect.Effect<never, string> =>
  Effect.andThen(Effect.logWarning(message), Effect.fail(message))

/**
 * The position in the script for a run that resumes at `step`: past that many replies. An error entry is not a reply.
 */
const positionAt = (entries: ReadonlyArray<Entry>, step: number): number => {
  let position = 0
  for (let replies = 0; replies < step; position++) if (!(entries[position] instanceof Error)) replies++
  return position
}

/**
 * Answers each agent from the script under its id, even one with a model of its own. Each run reads its script from the
 * start, and a restart or a handoff back reads on. A summary takes an entry too. A script that is not a list answers every step.
 */
export const layer = (scripts: Scripts): Layer.Layer<Model.Model | TestModel> =>
  Layer.suspend(() => {
    const sent: Array<SentRequest> = []
    /** For each run of an agent: the last entry that it used, and how many replies it had been given by then. */
    const places = new Map<string, { readonly position: number; readonly replies: number }>()
    /** The entry that answered each step. A state that is resumed twice asks for the same steps twice. */
    const answered = new Map<string, number>()

    const generate = Effect.fnUntraced(function* (request: Model.Request) {
      const { emit: _emit, ...recorded } = request
      const { agentId } = request
      sent.push(recorded)
      const script = Object.hasOwn(scripts, agentId) ? scripts[agentId] : undefined
      if (script === undefined) {
        return yield* unscripted(
          `TestModel has no script for "${agentId}" (it has: ${Object.keys(scripts).join(", ")})`
        )
      }
      const { key, parentKey, state, tree } = yield* currentFrame
      const run = `${tree.runId} ${parentKey} ${agentId}`
      const entries: ReadonlyArray<Entry> = isList(script) ? script : [script]
      // A run that has been resumed may have had replies that this layer never gave.
      const last = places.get(run)
      const replies = typeof state.progress === "number" ? state.progress : 0
      const reached = last ? last.position + Math.max(1, replies - last.replies) : positionAt(entries, replies)
      const step = `${tree.runId} ${key}`
      const position = isList(script) ? (answered.get(step) ?? reached) : 0
      places.set(run, { position, replies })
      const entry = entries[position]
      if (entry === undefined)
        return yield* unscripted(`the script of "${agentId}" ended after ${entries.length} entries`)
      const reply = yield* toReply(
        yield* runCallback<Said>(() => (typeof entry === "function" ? entry(request) : entry))
      )
      answered.set(step, position)
      return reply
    })

    return Layer.mergeAll(
      Layer.succeed(TestModel, { requests: sent }),
      Layer.succeed(Model.Model, Model.make({ name: "test", generate })),
      // A model step's work is given its request.
      Executor.layer((step, run) =>
        step.kind === "model" ? insteadOfWork(step, run, (request) => generate(request as Model.Request)) : run
      )
    )
  })
