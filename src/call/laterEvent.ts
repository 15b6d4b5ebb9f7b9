import * as Predicate from "effect/Predicate"
import { AgentEvent } from "./AgentEvent.ts"

const knownTags = new Set<string>(AgentEvent.members.map(({ fields }) => fields._tag.schema.literal))

/** Whether a value is an event of a kind that a later release has added. A reader skips it: it is not damage. */
export const isLaterEvent = (value: unknown): value is { readonly _tag: string } =>
  Predicate.hasProperty(value, "_tag") && Predicate.isString(value._tag) && !knownTags.has(value._tag)
