// `troupe`, for modules that use the library. A bundle holds its own copy, which they must share, so it is a global.
import * as Effect from "effect/Effect"
import * as library from "effect-troupe"

Object.assign(globalThis, library, { Effect })
await import("../../src/cli/main.ts")
