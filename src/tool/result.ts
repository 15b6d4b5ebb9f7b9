import * as Schema from "effect/Schema"
import { describeThrown } from "../call/ToolError.ts"
import { Part } from "../message/Message.ts"

export const isParts: (value: unknown) => value is ReadonlyArray<Part> = Schema.is(Schema.Array(Part))

/** A tool's result given as parts. */
export class Content {
  readonly parts: ReadonlyArray<Part>

  constructor(parts: ReadonlyArray<Part>) {
    this.parts = parts
  }
}

/** `JSON.stringify` writes each of these as `{}`, which would lose its content without a word. */
const refuseOpaque = (_: string, value: unknown): unknown => {
  const kind = [Map, Set, Promise].find((each) => value instanceof each)
  if (kind !== undefined) throw new TypeError(`it holds a ${kind.name}`)
  return value
}

/** A copy of a value as JSON, so that its owner cannot change it after the fact. Throws if it has no JSON form. */
export const toJson = (value: unknown, what = "the data"): Schema.Json => {
  let text: string | undefined
  try {
    text = JSON.stringify(value)
    // A replacer is slow, so it runs only where there may be something to find.
    if (text?.includes("{}")) JSON.stringify(value, refuseOpaque)
  } catch (cause) {
    throw new TypeError(`${what} is not JSON (${describeThrown(cause)})`, { cause })
  }
  if (text === undefined) throw new TypeError(`${what} is not JSON (it is a ${typeof value})`)
  return JSON.parse(text)
}

/** Reads what a tool returned. */
export const toParts = (value: unknown): ReadonlyArray<Part> => {
  if (value === undefined) return []
  if (typeof value === "string") return [{ type: "text", text: value }]
  if (value instanceof Content) return value.parts
  return [{ type: "data", data: toJson(value, "it ran, but its result") }]
}
