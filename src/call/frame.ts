import { randomUUID } from "node:crypto"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Types from "effect/Types"
import type { AgentCard } from "../message/card.ts"
import type { Part } from "../message/Message.ts"
import type { AgentEvent } from "./AgentEvent.ts"
import type { Answer, InputRequest } from "./inputRequest.ts"
import { Meter } from "./meter.ts"
import { Limit, type Permit } from "./permit.ts"
import { callerPrefix } from "./stack.ts"
import { type Middleware, middlewares } from "./step.ts"
import type { Stopwatch } from "./stopwatch.ts"

/** Takes an event, and the card of the agent that it first came from. It slows the producer by not returning. */
export type Sink = (event: AgentEvent, sender: AgentCard | undefined) => Effect.Effect<void>

/** What a whole subtree shares. `Call.within` narrows it. */
export interface Tree {
  readonly runId: string
  /** Milliseconds since the epoch, or `Infinity`. */
  readonly deadline: number
  readonly maxDepth: number
  readonly limits: ReadonlyArray<Limit>
  readonly metadata: Readonly<Record<string, string>>
  readonly context: unknown
  readonly stageId: string | undefined
  readonly meter: Meter
  readonly executor: ReadonlyArray<Middleware>
  readonly sink: Sink | undefined
  readonly onInput: ((request: InputRequest) => Effect.Effect<Answer>) | undefined
}

/** A fiber's place in its call tree. */
export interface Frame {
  readonly tree: Tree
  /** Empty above the first call. */
  readonly key: string
  readonly parentKey: string
  readonly path: ReadonlyArray<string>
  /** The agent at work. */
  readonly card: AgentCard | undefined
  /** The name that the tool at work was called by. */
  readonly tool: string | undefined
  /** The call's input as it was sent, before a schema converted it. */
  readonly input: unknown
  /** Files and data that came with the input. */
  readonly attachments: ReadonlyArray<Part>
  /** How often a supervisor has restarted the call. */
  readonly restart: number
  readonly watch: Stopwatch | undefined
  readonly permit: Permit | undefined
  /** Numbers the calls that hand-written code makes from here. Copies of a frame share it. */
  readonly children: { count: number }
}

export const CurrentFrame = Context.Reference<Frame | undefined>(`${callerPrefix}Frame`, {
  defaultValue: () => undefined
})

export const defaultMaxDepth = 8
const defaultConcurrency = 32

export const rootFrame = (concurrency = defaultConcurrency): Frame => ({
  tree: {
    // A new UUID is a tree of small strings, ten times the size of the flat one that this gives.
    runId: randomUUID().toUpperCase().toLowerCase(),
    deadline: Infinity,
    maxDepth: defaultMaxDepth,
    limits: [new Limit(concurrency)],
    metadata: {},
    context: undefined,
    stageId: undefined,
    meter: new Meter(),
    executor: [],
    sink: undefined,
    onInput: undefined
  },
  key: "",
  parentKey: "",
  path: [],
  card: undefined,
  tool: undefined,
  input: undefined,
  attachments: [],
  restart: 0,
  watch: undefined,
  permit: undefined,
  children: { count: 0 }
})

// Each step copies frames several times. A spread would do, but gives the copies many shapes, and V8 then crawls.
const copy = (frame: Frame): Types.Mutable<Frame> => ({
  tree: frame.tree,
  key: frame.key,
  parentKey: frame.parentKey,
  path: frame.path,
  card: frame.card,
  tool: frame.tool,
  input: frame.input,
  attachments: frame.attachments,
  restart: frame.restart,
  watch: frame.watch,
  permit: frame.permit,
  children: frame.children
})

export const withTree = (frame: Frame, changes: Partial<Tree>): Frame => {
  const { context, deadline, executor, limits, maxDepth, metadata, meter, onInput, runId, sink, stageId } = frame.tree
  const tree = { runId, deadline, maxDepth, limits, metadata, context, stageId, meter, executor, sink, onInput }
  const changed = copy(frame)
  changed.tree = Object.assign(tree, changes)
  return changed
}

/** The frame of one attempt at a call. */
export const atWork = (call: Frame, watch: Stopwatch | undefined, permit: Permit | undefined): Frame => {
  const frame = copy(call)
  frame.watch = watch
  frame.permit = permit
  return frame
}

/** The frame for a call made from user code: in the caller's tree or a new one, under the executor layers in scope. */
export const callerFrame: Effect.Effect<Frame> = Effect.withFiberSucceed((fiber) =>
  withTree(frameOf(fiber), { executor: middlewares.read(fiber.context) })
)

export const frameOf = (fiber: Fiber.Fiber<unknown, unknown>): Frame => fiber.getRef(CurrentFrame) ?? rootFrame()

/** The frame that the pipeline gave to the tool at work. */
export const currentFrame: Effect.Effect<Frame> = Effect.withFiberSucceed(frameOf)

export const inFrame = <A, E, R>(frame: Frame, effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.provideService(effect, CurrentFrame, frame)

/**
 * `inFrame` for the layers that every call has. They call it in a `suspend` directly under `onExitPrimitive`, whose
 * finalizer puts the fiber's context back. A waiting call then holds one stack frame for each layer, and none of the
 * effects that the `suspend` built: a stack frame keeps alive all that it was given.
 */
export const setFrame = (fiber: Fiber.Fiber<unknown, unknown>, frame: Frame): void =>
  fiber.setContext(Context.add(fiber.context, CurrentFrame, frame))

export const nextKey = (frame: Frame): string => `${frame.key === "" ? "" : `${frame.key}/`}${frame.children.count++}`

export const childFrame = (parent: Frame, key: string): Frame => {
  const child = copy(parent)
  child.key = key
  child.parentKey = parent.key
  child.children = { count: 0 }
  return child
}

type Body<E> = E extends unknown ? Omit<E, "key" | "parentKey" | "path" | "at"> : never
export type EventBody = Body<AgentEvent>

/** Passes on an event that already has its position, such as one from another process. */
export const forward = (frame: Frame, event: AgentEvent, sender: AgentCard | undefined): Effect.Effect<void> =>
  Effect.suspend(() => {
    const { sink } = frame.tree
    frame.watch?.heard()
    if (sink === undefined) return Effect.void
    return frame.watch?.paused(sink(event, sender)) ?? sink(event, sender)
  })

export const emit = (frame: Frame, body: EventBody, sender = frame.card): Effect.Effect<void> =>
  frame.tree.sink === undefined
    ? Effect.sync(() => frame.watch?.heard())
    : Effect.clockWith((clock) => {
        const { key, parentKey, path } = frame
        const at = clock.currentTimeMillisUnsafe()
        return forward(frame, { ...body, key, ...(parentKey !== "" && { parentKey }), path, at }, sender)
      })

/** For finalizers: the event is dropped if the reader has no room, since a slow reader must not hold up a cancel. */
export const emitWithoutWaiting = (frame: Frame, body: EventBody): Effect.Effect<void> =>
  Effect.flatMap(Effect.forkChild(emit(frame, body), { startImmediately: true }), (fiber) =>
    Effect.andThen(Effect.yieldNow, Fiber.interrupt(fiber))
  )
