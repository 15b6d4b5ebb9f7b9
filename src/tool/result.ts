import * as Schema from "effect/Schema"
import { Part } from "../message/Message.ts"
import { toJson } from "../schema/json.ts"

export const isParts: (value: unknown) => value is ReadonlyArray<Part> = Schema.is(Schema.Array(Part))

/** A tool's result given as parts. */
export class Content {
  readonly parts: ReadonlyArray<Part>

  constructor(parts: ReadonlyArray<Part>) {
    this.parts = parts
  }
}

/** Reads what a tool returned. */
export const toParts = (value: unknown): ReadonlyArray<Part> => {
  if (value === undefined) return []
  if (typeof value === "string") return [{ type: "text", text: value }]
  if (value instanceof Content) return value.parts
  return [{ type: "data", data: toJson(value, "it ran, but its result") }]
}
