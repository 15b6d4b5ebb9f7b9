/**
 * The agent that the A2A conformance suite tests. The suite picks a behaviour by the prefix of each messageId.
 */
import { setTimeout } from "node:timers/promises"
import { Effect } from "effect"
import { Agent, AgentServer, Tool } from "effect-troupe"

type OnMessage = NonNullable<AgentServer.Options["onMessage"]>
type Part = Parameters<OnMessage>[0]["parts"][number]

const greeting = "Hello from TCK"
const file = { filename: "output.txt", mediaType: "text/plain" }
const bytes = { ...file, raw: Buffer.from("Generated file content").toString("base64") }

const artifacts: ReadonlyArray<readonly [prefix: string, chunks: ReadonlyArray<Part>]> = [
  ["tck-artifact-text", [{ text: "Generated text content" }]],
  ["tck-artifact-file-url", [{ ...file, url: "https://example.com/output.txt" }]],
  ["tck-artifact-file", [bytes]],
  ["tck-artifact-data", [{ data: { key: "value", count: 42 } }]],
  ["tck-stream-001", [{ text: "Stream hello from TCK" }]],
  ["tck-stream-003", [{ text: "Stream task lifecycle" }]],
  ["tck-stream-ordering-001", [{ text: "Ordered output" }]],
  ["tck-stream-artifact-text", [{ text: "Streamed text content" }]],
  ["tck-stream-artifact-file", [bytes]],
  ["tck-stream-artifact-chunked", [{ text: "chunk-1 " }, { text: "chunk-2" }]]
]

const onMessage: OnMessage = ({ messageId }) => {
  if (messageId.startsWith("tck-message-response")) return { reply: [{ text: "Direct message response" }] }
  if (messageId.startsWith("tck-reject-task")) return { reject: "rejected" }
  return {
    run: async (task) => {
      let latest = messageId
      while (latest.startsWith("tck-input-required")) latest = (await task.ask("What next?")).messageId
      if (latest.startsWith("test-resubscribe-message-id")) await setTimeout(4000, undefined, { signal: task.signal })
      const chunks = artifacts.find(([prefix]) => latest.startsWith(prefix))?.[1] ?? []
      for (const [index, part] of chunks.entries()) {
        const chunk = { append: index > 0, lastChunk: index === chunks.length - 1 }
        await task.artifact({ artifactId: "output", parts: [part] }, chunk)
      }
      return chunks.length === 0 ? greeting : undefined
    }
  }
}

export const agent = Agent.fromTools("conformance", {
  description: "Plays the scenarios of the A2A conformance suite",
  tools: [Tool.make("greet", { description: "Greets", execute: () => Effect.succeed(greeting) })]
})

/** The suite refuses a card that has fields of 0.3. Notifications go only to this machine. */
export const options: AgentServer.Options = {
  onMessage,
  legacy: false,
  push: { allow: (url) => url.hostname === "127.0.0.1" }
}
