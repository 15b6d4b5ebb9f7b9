/**
 * Anything a model can call: an id, a description, an input schema and an Effect.
 */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Call from "../call/Call.ts"
import { toCount, toMillis } from "../call/options.ts"
import type { Part } from "../message/Message.ts"
import { compile, type Infer, type SchemaSource, type Untyped } from "../schema/compile.ts"
import type { ToolAssociation } from "../support/associations.ts"
import type { Policy, Tool } from "./definition.ts"
import { type Bridge, promiseWork } from "./promiseWork.ts"
import { Content } from "./result.ts"

export type { Module, Tool } from "./definition.ts"

/** An inline association whose `resolve` gives an `A`. */
export type View<A> = Omit<Exclude<ToolAssociation, string>, "resolve"> & {
  readonly resolve?: ((input: Untyped, stage: { readonly stageId: string }) => A) | undefined
}

/** How a tool is described and governed. `A` is what `execute` gets: the decoded input, or what `resolve` made of it. */
export interface Options<S extends SchemaSource, A, R = never> extends Omit<Policy<NoInfer<A>, R>, "modelTools"> {
  /** Tells a model when to use the tool. */
  readonly description: string
  /** An Effect Schema, a Standard Schema such as zod's, JSON Schema or a `SchemaAdapter`. Default: no arguments. */
  readonly inputSchema?: S | undefined
  /** Published on an agent's card. Results are not checked against it. */
  readonly outputSchema?: SchemaSource | undefined
  /** Replaces what a model sees of this tool: views of it (`Tool.view`), and ids of other tools. Default: itself. */
  readonly modelTools?: ReadonlyArray<string | View<NoInfer<A>>> | undefined
  /** Maps the decoded input, synchronously, before the gates see it. */
  readonly resolve?: ((input: Infer<S>, stage: { readonly stageId: string }) => A) | undefined
}

const noArguments = { type: "object", properties: {} }

/** What other libraries call our options. To pass over one would leave a tool with no gate or no schema. */
const foreignNames = new Map([
  ["requireApproval", "needsApproval"],
  ["requiresApproval", "needsApproval"],
  ["isEnabled", "active"],
  ["parameters", "inputSchema"],
  ["schema", "inputSchema"]
])

const define = <S extends SchemaSource, A, R>(
  id: string,
  options: Options<S, A, R> & { readonly execute: unknown },
  execute: (input: A) => Effect.Effect<unknown, unknown, R>
): Tool<R> => {
  const { idleTimeout, inputSchema = noArguments, outputSchema, retry, timeout } = options
  if (timeout !== undefined) toMillis(`The timeout of "${id}"`, timeout)
  if (idleTimeout !== undefined) toMillis(`The idleTimeout of "${id}"`, idleTimeout)
  if (typeof retry === "number") toCount(`The retry of "${id}"`, retry, 0)
  if (typeof options.execute !== "function") throw new TypeError(`The tool "${id}" needs an execute function`)
  for (const [foreign, ours] of foreignNames) {
    if (foreign in options && !(ours in options))
      throw new TypeError(`The tool "${id}" has ${foreign}; call it ${ours}`)
  }
  // Not a spread: adding keys after one gives every tool a hidden class of its own in V8, which slows large catalogs.
  return Object.assign({}, options, {
    id,
    inputSchema: compile(inputSchema),
    outputSchema: outputSchema && compile(outputSchema),
    execute
  })
}

/**
 * Makes a tool. A string result is its text, `Tool.content` gives parts, and anything else must be JSON.
 * Each call has its own `Scope`.
 */
export const make = <S extends SchemaSource, A = Infer<S>, R = never, G = never>(
  id: string,
  options: Options<S, A, G> & { readonly execute: (input: NoInfer<A>) => Effect.Effect<unknown, unknown, R> }
): Tool<Exclude<R, Scope.Scope> | G> =>
  define<S, A, Exclude<R, Scope.Scope> | G>(id, options, (input) => {
    const work = options.execute(input)
    if (Effect.isEffect(work)) return Effect.scoped(work)
    return Effect.die(new TypeError("its execute did not return an Effect; use Tool.fromPromise for other code"))
  })

/** What a Promise tool has of its call. Its fields are getters: destructure it or pass it whole, but do not spread it. */
export interface PromiseContext {
  /** Aborted on a cancel or a timeout. The tool then has 500 ms to settle. */
  readonly signal: AbortSignal
  readonly metadata: Readonly<Record<string, string>>
  /** The run's `context`. */
  readonly context: Untyped
  /** Reports progress. Await it to be slowed by a slow reader; it arrives in order either way. */
  readonly progress: (text: string, data?: unknown) => Promise<void>
  /** Asks the person behind the run, as `Call.ask` does. */
  readonly ask: (question: string) => Promise<string>
}

/** Makes each part when it is asked for, since most tools use one or none. */
class Handle implements PromiseContext {
  readonly #bridge: Bridge

  constructor(bridge: Bridge) {
    this.#bridge = bridge
  }

  get signal(): AbortSignal {
    return this.#bridge.signal
  }

  get metadata(): PromiseContext["metadata"] {
    return this.#bridge.frame.tree.metadata
  }

  get context(): unknown {
    return this.#bridge.frame.tree.context
  }

  get progress(): PromiseContext["progress"] {
    return (text, data) => {
      this.#bridge.post(Call.progress(text, data))
      return Effect.runPromise(this.#bridge.flush())
    }
  }

  get ask(): PromiseContext["ask"] {
    return (question) => this.#bridge.run(Effect.andThen(this.#bridge.flush(), Call.ask(question)))
  }
}

/** Makes a tool from an ordinary function, synchronous or not. */
export const fromPromise = <S extends SchemaSource, A = Infer<S>, G = never>(
  id: string,
  options: Options<S, A, G> & { readonly execute: (input: NoInfer<A>, call: PromiseContext) => unknown }
): Tool<G> =>
  define<S, A, G>(id, options, (input) => promiseWork((bridge) => options.execute(input, new Handle(bridge))))

/** Any value. As a constraint it keeps literals narrow, and unlike `const` it leaves arrays mutable. */
type Unwidened = "" | 0 | boolean | {} | null | undefined | { readonly [key: string]: Unwidened }

type ViewOptions<S extends SchemaSource, A> = { readonly id?: string | undefined } & Partial<
  Pick<Options<S, A>, "description" | "inputSchema" | "active" | "asIntent" | "resolve">
>

/**
 * Another model interface to a tool, for its `modelTools`. Fields left out are the tool's own. `resolve` takes the
 * place of the tool's, and maps this view's input to what the tool's gates and `execute` take.
 */
export const view: {
  <S extends SchemaSource, A extends Unwidened>(options: ViewOptions<S, A> & { readonly resolve: object }): View<A>
  <S extends SchemaSource = never>(options: ViewOptions<S, unknown> & { readonly resolve?: undefined }): View<Infer<S>>
} = <A>(options: ViewOptions<SchemaSource, A>): View<A> => ({
  ...options,
  inputSchema: options.inputSchema && compile(options.inputSchema)
})

/** A result made of parts, for a tool that returns images or other files. */
export const content = (parts: ReadonlyArray<Part>): { readonly parts: ReadonlyArray<Part> } => new Content(parts)
