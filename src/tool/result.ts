import { describeThrown } from "../call/ToolError.ts"
import type { Part } from "../message/Message.ts"

/** A tool's result given as parts. */
export class Content {
  readonly parts: ReadonlyArray<Part>

  constructor(parts: ReadonlyArray<Part>) {
    this.parts = parts
  }
}

const toJsonText = (value: unknown): string => {
  try {
    const text: string | undefined = JSON.stringify(value)
    if (text !== undefined) return text
  } catch (cause) {
    throw new TypeError(`it ran, but its result is not JSON (${describeThrown(cause)})`, { cause })
  }
  throw new TypeError(`it ran, but its result is not JSON (it is a ${typeof value})`)
}

/** Reads what a tool returned. Data is copied, so a tool cannot change a result after the fact. */
export const toParts = (value: unknown): ReadonlyArray<Part> => {
  if (value === undefined) return []
  if (typeof value === "string") return [{ type: "text", text: value }]
  if (value instanceof Content) return value.parts
  return [{ type: "data", data: JSON.parse(toJsonText(value)) }]
}
