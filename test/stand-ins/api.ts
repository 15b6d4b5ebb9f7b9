import { createHash, randomBytes } from "node:crypto"
import type { Fault } from "./fault.ts"
import { type Json, objectOf, stringOf } from "./json.ts"
import type { Answer, Turn, Usage } from "./script.ts"

/** One answer in an API's own words, both plain and streamed. */
export interface Rendering {
  readonly body: Json
  /** The events up to the end of the content. */
  readonly events: ReadonlyArray<Json>
  readonly closing: ReadonlyArray<Json | string>
  /** The event that reports a fault in the middle of a stream. */
  readonly error: Json
  readonly failed?: { readonly body: Json; readonly event: Json }
}

export interface Api {
  readonly fault: (body: Json) => Fault | undefined
  readonly turn: (body: Json) => Turn
  readonly render: (body: Json, answer: Answer) => Rendering
}

export const newId = (prefix: string): string => `${prefix}${randomBytes(12).toString("hex")}`

export const digest = (text: string): string => createHash("sha256").update(text).digest("base64url")

/** Text in up to three pieces, with no character split. */
export const fragmentsOf = (text: string): ReadonlyArray<string> => {
  const characters = Array.from(text)
  const size = Math.ceil(characters.length / 3)
  return [0, 1, 2].map((n) => characters.slice(n * size, (n + 1) * size).join("")).filter((piece) => piece !== "")
}

export const callsOf = (answer: Answer, prefix: string): Array<{ id: string; name: string; arguments: string }> =>
  (answer.calls ?? []).map((call) => ({
    id: call.id ?? newId(prefix),
    name: call.name,
    arguments: typeof call.arguments === "string" ? call.arguments : JSON.stringify(call.arguments)
  }))

export const refusalOf = (answer: Answer): string | undefined =>
  answer.stop === "refusal" ? (answer.text ?? "I can't help with that.") : undefined

const tokens = (text = ""): number => Math.ceil(text.length / 4)

export const usageOf = (body: Json, answer: Answer): Usage => {
  const { cached = 0, cacheWrite = 0, input, output } = answer.usage ?? {}
  const reasoning = answer.usage?.reasoning ?? Math.min(tokens(answer.reasoning), output ?? Infinity)
  return {
    input: input ?? cached + cacheWrite + tokens(JSON.stringify(body)),
    output: output ?? reasoning + tokens(answer.text) + tokens(JSON.stringify(answer.calls)),
    cached,
    cacheWrite,
    reasoning
  }
}

export const toolOf = (tool: Json): Turn["tools"][number] => ({
  name: stringOf(tool.name),
  description: stringOf(tool.description),
  schema: objectOf(tool.parameters ?? tool.input_schema)
})

/** A user's text or a tool's result. */
export type Input = string | Turn["results"][number]

export const latestOf = (inputs: ReadonlyArray<Input>): Pick<Turn, "userText" | "results"> => {
  const at = inputs.findLastIndex((input) => typeof input === "string" && input !== "")
  return { userText: stringOf(inputs[at]), results: inputs.slice(at + 1).filter((input) => typeof input !== "string") }
}
