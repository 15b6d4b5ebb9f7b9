/**
 * The tasks that a server's `onMessage` takes. Each attempt at one calls `onMessage` again for its `run`, which is the
 * work of a tool. Its artifacts are the data of `Progress` events, so they are stored in order and once only.
 */
import { randomUUID } from "node:crypto"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as Wire from "../../a2a/protocol.ts"
import { Inbound } from "../../a2a/server/inbound.ts"
import { resultTooLarge } from "../../a2a/server/reports.ts"
import type { OnMessage, Run } from "../../a2a/server/work.ts"
import type { Agent } from "../../agent/definition.ts"
import type { AgentEvent } from "../../call/AgentEvent.ts"
import * as Call from "../../call/Call.ts"
import { runCallback } from "../../call/options.ts"
import { ToolError } from "../../errors/ToolError.ts"
import { promiseWork } from "../../tool/promiseWork.ts"
import { Content } from "../../tool/result.ts"
import * as Tool from "../../tool/Tool.ts"
import { rawAgentId } from "./records.ts"

const Chunk = Schema.Struct({ artifact: Wire.Artifact, append: Schema.Boolean, lastChunk: Schema.Boolean })
export type Chunk = typeof Chunk.Type

const decodeChunk = Schema.decodeUnknownOption(Chunk)

/** The piece of an artifact that an event of such a task holds, if any. */
export const chunkOf = (event: AgentEvent): Chunk | undefined =>
  event._tag === "Progress" ? Option.getOrUndefined(decodeChunk(event.data)) : undefined

export const toArtifacts = (chunks: ReadonlyArray<Chunk>): Array<Wire.Artifact> => {
  const artifacts = new Map<string, Wire.Artifact & { readonly parts: Array<Wire.Part> }>()
  for (const { append, artifact } of chunks) {
    const earlier = append ? artifacts.get(artifact.artifactId) : undefined
    if (earlier === undefined) artifacts.set(artifact.artifactId, { ...artifact, parts: [...artifact.parts] })
    else for (const part of artifact.parts) earlier.parts.push(part)
  }
  return [...artifacts.values()]
}

const decodeMessage = Schema.decodeUnknownOption(Schema.fromJsonString(Wire.Message))

/** A caller's answer is stored as the JSON of its message. One from `Durable.answer` is only text. */
const toMessage = (answer: string): Wire.Message =>
  Option.getOrElse(decodeMessage(answer), () => ({
    messageId: randomUUID(),
    role: "ROLE_USER",
    parts: [{ text: answer }]
  }))

const name = "onMessage"

const work = (run: Run, resultBytes: number): Effect.Effect<Content, unknown> => {
  const tooLarge = Deferred.makeUnsafe<never, ToolError>()
  const begun = new Set<string>()
  let bytes = 0
  const store = (chunk: Chunk): Effect.Effect<void> => {
    begun.add(chunk.artifact.artifactId)
    bytes += Buffer.byteLength(JSON.stringify(chunk))
    if (bytes <= resultBytes) return Call.progress(`artifact ${chunk.artifact.artifactId}`, chunk)
    const error = new ToolError({ tool: name, reason: resultTooLarge(bytes, resultBytes) })
    return Effect.asVoid(Deferred.fail(tooLarge, error))
  }
  return promiseWork((bridge) =>
    run({
      signal: bridge.signal,
      artifact: (artifact, { append = false, lastChunk = true } = {}) =>
        bridge.run(
          Effect.suspend(() => store({ artifact, append: append && begun.has(artifact.artifactId), lastChunk }))
        ),
      ask: (question) => bridge.run(Effect.map(Call.ask(question), toMessage))
    })
  ).pipe(
    Effect.map((text) => new Content(typeof text === "string" ? [{ type: "text", text }] : [])),
    (running) => Effect.raceFirst(Deferred.await(tooLarge), running)
  )
}

/** The agent that those tasks start from. Its one tool is no skill, so it adds nothing to a path. */
export const rawAgent = ({ card, id }: Agent, onMessage: OnMessage): Agent => {
  const tool = Tool.make(name, {
    description: "Answers a message in A2A's own terms",
    inputSchema: Schema.Struct({ resultBytes: Schema.Finite }),
    execute: Effect.fnUntraced(function* ({ resultBytes }) {
      const inbound = yield* Inbound
      const reply = inbound && (yield* runCallback(() => onMessage(inbound.message, { principal: inbound.principal })))
      if (reply !== undefined && "run" in reply) return yield* work(reply.run, resultBytes)
      return yield* Effect.fail("onMessage gave a run for this message at first, and none when it was asked again")
    })
  })
  // A copy of a card has no spec, so no model is taken to drive this agent.
  return { id: rawAgentId(id), description: tool.description, card: { ...card }, tools: [tool] }
}
