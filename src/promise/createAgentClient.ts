/**
 * `createAgentClient`: a Promise client for one remote agent, whose calls are read as streams of messages.
 */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import type * as AgentClient from "../a2a/AgentClient.ts"
import { checkConnectionOptions } from "../a2a/client/connection.ts"
import { fetchCard } from "../a2a/client/discover.ts"
import { remoteAgent } from "../a2a/client/remoteAgent.ts"
import { type Agent, callSkill } from "../agent/definition.ts"
import type { Sink } from "../call/frame.ts"
import { toMillis } from "../call/options.ts"
import { makePool } from "../http/client.ts"
import type { AgentCard } from "../message/card.ts"
import { type Part, toText } from "../message/Message.ts"
import { type CallOptions, runCall } from "../tool/agentTool.ts"
import {
  checkTree,
  findHandlerCall,
  type HandlerCall,
  inTree,
  passUp,
  progressMessage,
  type StreamMessage,
  type TreeOptions
} from "./context.ts"

/** Which agent to call, and how. */
export interface AgentClientConfig extends Omit<AgentClient.Options, "id" | "team" | "timeout"> {
  /** The id for another library's agent, whose card has none. Default: a slug of its name. */
  readonly agentId?: string | undefined
  /** `a2a://host:port[/path]`, `a2as://…`, or the http(s) URL of the agent or its card. */
  readonly address: string
  /** Goes with every call. Default: none. */
  readonly metadata?: Readonly<Record<string, string>> | undefined
  /** Milliseconds for each request. Default: 120000 for a call and 10000 for the card. */
  readonly timeout?: number | undefined
}

/** A client of one agent. It connects when it is first used. */
export interface AgentClientHandle {
  /** Reads the card anew, or rejects with a `ConnectError`. */
  getAgentCard(): Promise<AgentCard>
  /** Whether the agent serves its card just now. */
  checkHealth(): Promise<boolean>
  /**
   * Starts a call. Its messages end with `done`, or with `error` if the handler failed; any other failure is thrown
   * from the loop as a `ToolError`. Leaving the loop early cancels the call.
   */
  call(skill: string, params?: unknown, options?: CallOptions & TreeOptions): Promise<AsyncIterable<StreamMessage>>
  /** Cancels running calls and closes the connections. A later call opens new ones. */
  close(): Promise<void>
}

const doneMessage = (parts: ReadonlyArray<Part>, from: AgentCard): StreamMessage => {
  const data = parts.findLast((part) => part.type === "data")
  const rest = parts.filter((part) => part !== data)
  return { type: "done", text: toText(rest.length > 0 ? rest : parts), ...(data && { data: data.data }), from }
}

/** What a call takes from its client and, inside a handler, from that handler's call. */
interface Inherited {
  readonly metadata: Readonly<Record<string, string>>
  readonly handlerCall: HandlerCall | undefined
}

/** Calls a skill, and puts all that it says in `messages`. */
const relay = Effect.fnUntraced(function* (
  agent: Agent,
  { params, skill }: { readonly skill: string; readonly params: unknown },
  { handlerCall, ...options }: TreeOptions & Inherited,
  messages: Queue.Queue<StreamMessage, unknown>
) {
  const from = agent.card
  const sink: Sink = (event, sender) => {
    if (event._tag === "Progress") return Queue.offer(messages, progressMessage(event, sender))
    const passed = passUp(handlerCall, event, sender)
    if (event._tag !== "InputRequested") return passed
    return Effect.andThen(passed, Queue.offer(messages, { type: "question", text: event.request.question, from }))
  }
  const root = { ...options, name: `${agent.id}_${skill}`, sink }
  const last = yield* inTree(root, (caller) => callSkill(caller, agent, skill, params)).pipe(
    Effect.map((parts) => doneMessage(parts, from)),
    Effect.catchReason("ToolError", "Failed", ({ code, detail }) =>
      Effect.succeed<StreamMessage>({
        type: "error",
        text: detail,
        ...(code !== undefined && { data: { code } }),
        from
      })
    )
  )
  yield* Queue.offer(messages, last)
})

/** The queue as an async iterable. `leave` runs when the reader stops early, even before the first message. */
const readable = (
  messages: Queue.Queue<StreamMessage, unknown>,
  leave: () => Promise<unknown>
): AsyncIterable<StreamMessage> => ({
  [Symbol.asyncIterator]: () => {
    const reader = Stream.toAsyncIterable(Stream.fromQueue(messages))[Symbol.asyncIterator]()
    return {
      next: () => reader.next(),
      return: async () => {
        await reader.return?.()
        await leave()
        return { done: true, value: undefined }
      }
    }
  }
})

/** Makes a client for the agent at `address`. */
export const createAgentClient = (config: AgentClientConfig): AgentClientHandle => {
  if (config.timeout !== undefined) toMillis("timeout", config.timeout)
  checkConnectionOptions(config)
  const running = new Set<Promise<unknown>>()
  let closing = new AbortController()
  let connection = { ...config, pool: makePool(), freeForm: true }
  let agent: Agent | undefined

  const connect = Effect.map(
    Effect.suspend(() => fetchCard(config.address, connection)),
    (card) => {
      const agentId = card.protocol?.extension ? card.agentId : (config.agentId ?? card.agentId)
      return (agent = remoteAgent({ ...card, agentId }, connection))
    }
  )

  return {
    getAgentCard: () => Effect.runPromise(Effect.map(connect, ({ card }) => structuredClone(card))),
    checkHealth: () => Effect.runPromise(Effect.isSuccess(connect)),
    call: async (skill, params = {}, { metadata, signal, ...tree } = {}) => {
      checkTree(tree)
      const signals = [signal, closing.signal]
      const target = agent ?? (await runCall(skill, connect, signals))
      const messages = Effect.runSync(Queue.bounded<StreamMessage, unknown>(256))
      const handlerCall = findHandlerCall([signal, metadata])
      const options = { ...tree, metadata: { ...config.metadata, ...metadata }, handlerCall }
      const leave = new AbortController()
      const call = relay(target, { skill, params }, options, messages)
      const ended: Promise<unknown> = runCall(
        `${target.id}_${skill}`,
        call,
        [...signals, leave.signal],
        handlerCall?.bridge.fork.bind(handlerCall.bridge)
      )
        .then(
          () => Queue.failCauseUnsafe(messages, Cause.fail(Cause.Done())),
          (error) => Queue.failCauseUnsafe(messages, Cause.fail(error))
        )
        .finally(() => running.delete(ended))
      running.add(ended)
      return readable(messages, () => (leave.abort(), ended))
    },
    close: async () => {
      const { pool } = connection
      const closed = closing
      closing = new AbortController()
      connection = { ...connection, pool: makePool() }
      agent = undefined
      closed.abort()
      await Promise.all(running)
      pool.destroy()
    }
  }
}
