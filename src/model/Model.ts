/**
 * Language models, as one function. The adapters for the SDKs are in `effect-troupe/openai`, `/anthropic` and so on.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { toCount, toMillis } from "../call/options.ts"
import { captureServices } from "../call/services.ts"
import type * as Definition from "./definition.ts"

export type { Delta, Reply, Request, RetryOptions, StopReason } from "./definition.ts"

/** A language model: one function from a request to a reply. `R` is what it requires. */
export type Model<R = never> = Definition.Model<R>

/** The model of agents that have none of their own. */
export const Model: Context.Service<Model, Model> = Context.Service("effect-troupe/Model")

/** Makes a model. Retries, the stall check, events and the counting of usage are added around `generate`. */
export const make = <R = never>(options: Omit<Model<R>, "fallbacks">): Model<R> => {
  const { generate, idleTimeout, maxRetries, name, provider } = options
  if (typeof generate !== "function") throw new TypeError(`The model "${name}" needs a generate function`)
  if (maxRetries !== undefined) toCount("maxRetries", maxRetries, 0)
  if (idleTimeout !== undefined) toMillis("idleTimeout", idleTimeout)
  return { name, provider, maxRetries, idleTimeout, generate: (request) => options.generate(request) }
}

/** Tries each model in turn, with its own retries. Every step starts again from the first. */
export const fallback = <R = never>(models: ReadonlyArray<Model<R>>): Model<R> => {
  const [first, ...rest] = models.flatMap((model) => [model, ...(model.fallbacks ?? [])])
  if (first === undefined) throw new TypeError("Model.fallback needs at least one model")
  return { ...first, fallbacks: rest }
}

const withServices = <R>(model: Model<R>, services: Context.Context<R>): Model => ({
  ...model,
  generate: (request) => Effect.provideContext(model.generate(request), services),
  fallbacks: model.fallbacks?.map((other) => withServices(other, services))
})

/** Provides the model for agents that have none of their own. */
export const layer = <R = never>(model: Model<R>): Layer.Layer<Model, never, R> =>
  Layer.effect(
    Model,
    Effect.map(captureServices<R>(), (services) => withServices(model, services))
  )
