/**
 * A request in the form by which its entry is found, and how two such requests differ.
 *
 * That form leaves out what differs between equal runs: call ids, `providerData`, the order of keys, and all that a
 * mask matches.
 */
import * as Formatter from "effect/Formatter"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import { digest } from "../../call/key.ts"
import type { Message, Part } from "../../message/Message.ts"
import type * as Model from "../../model/definition.ts"
import { withSortedKeys } from "../../providers/keyOrder.ts"
import { clip, memoize, toJson } from "../../schema/json.ts"
import { type Entries, idOf, type Request, type Setup } from "./format.ts"
import type { Hidden, Masked, Masks } from "./mask.ts"

/** A request that is being made now. */
export interface Asked {
  readonly id: string
  readonly request: Request
  readonly hidden: ReadonlyArray<Hidden>
}

/** Hand-written code may pass anything to a tool. */
export const sortedJson = (value: unknown): Schema.Json =>
  Result.getOrElse(
    Result.try(() => withSortedKeys(toJson(value ?? null))),
    () => Formatter.format(value)
  )

const partJson = (part: Part): Schema.Json => {
  if (part.type === "text") return part.text
  if (part.type === "data") return { data: sortedJson(part.data) }
  const { base64, type: _type, ...file } = part
  return { file: sortedJson({ ...file, digest: base64 && digest(base64) }) }
}

const messageJson = (message: Message): Schema.JsonObject => {
  const parts = message.parts.map(partJson)
  const content = parts.length === 1 ? (parts[0] ?? "") : parts
  if (message.role === "user") return { user: content }
  if (message.role === "tool") return { tool: message.name, [message.isError ? "error" : "result"]: content }
  const calls = message.toolCalls.map((call) => ({ name: call.name, arguments: call.arguments }))
  return { assistant: content, ...(calls.length > 0 && { calls }) }
}

const asked = (request: Request, parts: ReadonlyArray<Masked<unknown>>): Asked => ({
  id: idOf(request),
  request,
  hidden: parts.flatMap(({ hidden }) => hidden)
})

/** Puts requests in that form. Each message and each list of tools is read once, however many requests hold it. */
export class Requests {
  readonly message: (message: Message) => Masked<Schema.JsonObject>
  private readonly tools: (tools: Model.Request["tools"]) => Masked<Setup["tools"]>
  private readonly masks: Masks

  constructor(masks: Masks) {
    this.masks = masks
    this.message = memoize((message: Message) => masks.inRequest(messageJson(message)))
    this.tools = memoize((tools: Model.Request["tools"]) =>
      masks.inRequest(
        tools.map(({ description, inputSchema, name }) => ({ name, description, inputSchema: sortedJson(inputSchema) }))
      )
    )
  }

  ofModel(model: string, request: Model.Request): Asked {
    const { agentId: agent, allowedTools, outputSchema, purpose, toolChoice } = request
    const head = { agent, model, toolChoice, ...(allowedTools && { allowedTools }), ...(purpose && { purpose }) }
    const own = this.masks.inRequest({
      instructions: request.instructions,
      ...(outputSchema && { outputSchema: sortedJson(outputSchema) })
    })
    const tools = this.tools(request.tools)
    const setup = { ...own.json, instructions: own.json.instructions.split(/\r?\n/), tools: tools.json }
    const messages = request.messages.map(this.message)
    return asked({ head, setup, messages: messages.map(({ json }) => json) }, [own, tools, ...messages])
  }

  ofTool(agent: string, tool: string, given: unknown, attachments: ReadonlyArray<Part>): Asked {
    const input = this.masks.inRequest(sortedJson(given))
    const messages = attachments.length === 0 ? [] : [this.message({ role: "user", parts: attachments })]
    const request = { head: { agent, tool, input: input.json }, setup: undefined }
    return asked({ ...request, messages: messages.map(({ json }) => json) }, [input, ...messages])
  }
}

const textOf = memoize((json: object) => JSON.stringify(json))

/** A request's pieces as text, by the names that a reader knows them by. */
const piecesOf = ({ head, messages, setup }: Request): Map<string, string> =>
  new Map([
    ...Object.entries(head).map(([name, value]) => [name, JSON.stringify(value)] as const),
    ...(setup ? [["instructions", JSON.stringify(setup.instructions.join("\n"))] as const] : []),
    ...(setup?.outputSchema ? [["outputSchema", JSON.stringify(setup.outputSchema)] as const] : []),
    ...(setup?.tools ?? []).map((tool) => [`the tool ${tool.name}`, JSON.stringify(withSortedKeys(tool))] as const),
    ...messages.map((message, index) => [`message ${index + 1}`, textOf(message)] as const)
  ])

interface Difference {
  readonly name: string
  readonly recorded: string | undefined
  readonly now: string | undefined
  /** How many characters at their start are the same. */
  readonly same: number
}

const differences = (before: Map<string, string>, after: Map<string, string>): Array<Difference> =>
  [...new Set([...after.keys(), ...before.keys()])].flatMap((name) => {
    const [recorded, now] = [before.get(name), after.get(name)]
    if (recorded === now) return []
    let same = 0
    while (recorded?.[same] === now?.[same]) same++
    return [{ name, recorded, now, same }]
  })

/** Another agent's or tool's entry is further off than any of its own. Of equally many changes, a later one is nearer. */
const distance = (found: ReadonlyArray<Difference>): number =>
  found.reduce((sum, { name, same }) => sum + (name === "agent" || name === "tool" ? 1e6 : 1 + 0.1 / (1 + same)), 0)

const shownDifferences = 5

const excerpt = (text: string | undefined, same: number): string =>
  text === undefined ? "(none)" : clip(same > 80 ? `…${text.slice(same - 60)}` : text, 240)

/** Says how a request differs from the entry that is most like it. */
export const describeNearest = (request: Request, entries: Entries): string => {
  const now = piecesOf(request)
  const [nearest] = [...entries]
    .filter(([, entry]) => (entry.request.setup === undefined) === (request.setup === undefined))
    .map(([id, entry]) => ({ id, found: differences(piecesOf(entry.request), now) }))
    .sort((a, b) => distance(a.found) - distance(b.found))
  if (nearest === undefined) return `It holds no calls of any ${request.setup ? "model" : "tool"}.`
  const { found, id } = nearest
  if (found.length === 0) return `The nearest entry, ${id}, has the same tools in another order.`
  const lines = found
    .slice(0, shownDifferences)
    .map(({ name, now, recorded, same }) => `  ${name}\n    - ${excerpt(recorded, same)}\n    + ${excerpt(now, same)}`)
  const more = found.length > shownDifferences ? [`  and ${found.length - shownDifferences} more`] : []
  return [`The nearest entry, ${id} (-), differs from the request (+) in:`, ...lines, ...more].join("\n")
}
