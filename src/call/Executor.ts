/**
 * Middleware around every step of a call tree. Mocks and faults are executor layers.
 */
import * as Layer from "effect/Layer"
import { type Middleware, middlewares } from "./step.ts"

export type { Middleware, Step } from "./step.ts"

/**
 * Wraps each step that runs with this layer in scope. Layers stack rather than replace each other:
 * an outer layer wraps an inner one, and of two siblings the first wraps the second.
 *
 * A suspended or durable run stores what the outermost layer returns, and no layer sees that step again.
 */
export const layer = (middleware: Middleware): Layer.Layer<never> => Layer.succeed(middlewares.newKey(), middleware)
