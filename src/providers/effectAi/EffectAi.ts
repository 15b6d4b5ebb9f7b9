/**
 * A bridge to `effect/ai`, in both directions. That module is unstable, so these types follow it.
 */
export { fromToolkit } from "./fromToolkit.ts"
export { toToolkit } from "./toToolkit.ts"
