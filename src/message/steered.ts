import * as Schema from "effect/Schema"
import { Part } from "./Message.ts"

/** A message that was sent to a conversation while a run was using it. Its `id` tells it from an equal one. */
export const Steered = Schema.Struct({ id: Schema.String, parts: Schema.Array(Part) })
export type Steered = typeof Steered.Type
