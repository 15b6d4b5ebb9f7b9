/**
 * A bridge to `effect/ai`, in both directions. That module is unstable, so these types follow it.
 */
export { fromToolkit } from "./fromToolkit.ts"
export { model } from "./model.ts"
export { toToolkit } from "./toToolkit.ts"
