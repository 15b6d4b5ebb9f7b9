/**
 * The span of one call to a tool or to an agent's skill.
 */
import type * as Effect from "effect/Effect"
import type * as Tracer from "effect/Tracer"
import { type AgentCard, hostOf, portOf } from "../message/card.ts"
import { type Part, toText } from "../message/Message.ts"
import { contentPart, inputMessages, jsonText, outputMessages } from "./content.ts"
import { nowFor, type Operation, type SpanEnd, spanned } from "./span.ts"

type Parts = ReadonlyArray<Part>

// These three list only what a span reads. Callers pass objects that they already have, so nothing is copied per call.
interface ToolAttributes {
  readonly description: string
  readonly skill?: SkillAttributes | undefined
  /** The agent that a handoff's tool gives the conversation to. */
  readonly handsTo?: string | undefined
}

interface SkillAttributes {
  readonly card: AgentCard
  readonly name: string
  /** True for an agent in another process. */
  readonly reattaches?: boolean | undefined
}

interface CallAttributes {
  readonly input: unknown
  readonly attachments: Parts
  readonly path: ReadonlyArray<string>
  readonly tree: { readonly runId: string }
}

class ToolSpan implements Operation<Parts> {
  readonly #tool: ToolAttributes
  readonly #call: CallAttributes

  constructor(tool: ToolAttributes, call: CallAttributes) {
    this.#tool = tool
    this.#call = call
  }

  end({ context, errorType, span }: SpanEnd): void {
    const { description, handsTo } = this.#tool
    span.attribute("gen_ai.tool.description", description)
    if (handsTo === undefined || errorType !== undefined) return
    const handoff = { "troupe.handoff.from": this.#call.path.at(-1), "troupe.handoff.to": handsTo }
    span.event("troupe.handoff", nowFor(context), handoff)
  }

  recordInput(span: Tracer.Span): void {
    span.attribute("gen_ai.tool.call.arguments", jsonText(this.#call.input))
  }

  recordOutput(span: Tracer.Span, parts: Parts): void {
    span.attribute("gen_ai.tool.call.result", toText(parts))
  }
}

interface Server {
  readonly host: string | undefined
  readonly port: number | undefined
}

const servers = new WeakMap<AgentCard, Server>()

/** The host and port alone: the rest of an address may hold a secret. */
const serverOf = (card: AgentCard): Server => {
  const known = servers.get(card)
  if (known !== undefined) return known
  const { address = card.protocol?.url ?? "", host, port } = card.endpoint
  const url = URL.canParse(address) ? new URL(address) : undefined
  const server = url ? { host: hostOf(url), port: portOf(url) } : { host, port }
  servers.set(card, server)
  return server
}

class AgentSpan implements Operation<Parts> {
  readonly #skill: SkillAttributes
  readonly #call: CallAttributes

  constructor(skill: SkillAttributes, call: CallAttributes) {
    this.#skill = skill
    this.#call = call
  }

  end({ span }: SpanEnd): void {
    const { card, name, reattaches } = this.#skill
    if (card.description) span.attribute("gen_ai.agent.description", card.description)
    span.attribute("gen_ai.agent.version", card.version)
    span.attribute("troupe.skill", name)
    span.attribute("troupe.run.id", this.#call.tree.runId)
    if (!reattaches) return
    const { host, port } = serverOf(card)
    if (host) span.attribute("server.address", host)
    if (port) span.attribute("server.port", port)
  }

  recordInput(span: Tracer.Span): void {
    const { attachments, input } = this.#call
    const parts: Parts = [{ type: "text", text: jsonText(input) }, ...attachments]
    span.attribute("gen_ai.input.messages", inputMessages([{ role: "user", parts }]))
  }

  recordOutput(span: Tracer.Span, parts: Parts): void {
    span.attribute("gen_ai.output.messages", outputMessages(parts.map(contentPart), "stop"))
  }
}

/**
 * Puts a call in its `execute_tool` or `invoke_agent` span. A span opens with at most four attributes and gets the
 * rest at its end, because a fifth makes V8 double the span's `Map`, which a waiting call keeps in memory.
 */
export const inCallSpan = <E>(
  tool: ToolAttributes,
  name: string,
  call: CallAttributes,
  attempts: Effect.Effect<Parts, E>
): Effect.Effect<Parts, E> => {
  const { skill } = tool
  if (skill === undefined) {
    const attributes = {
      "gen_ai.operation.name": "execute_tool",
      "gen_ai.tool.name": name,
      "gen_ai.tool.type": "function"
    }
    return spanned(`execute_tool ${name}`, { kind: "internal", attributes }, new ToolSpan(tool, call), attempts)
  }
  const { card, reattaches: isRemote } = skill
  const attributes = {
    "gen_ai.operation.name": "invoke_agent",
    "gen_ai.provider.name": isRemote ? "a2a" : "effect-troupe",
    "gen_ai.agent.id": card.agentId,
    "gen_ai.agent.name": card.name
  }
  const kind = isRemote ? "client" : "internal"
  return spanned(
    `invoke_agent ${card.name || card.agentId}`,
    { kind, attributes },
    new AgentSpan(skill, call),
    attempts
  )
}
