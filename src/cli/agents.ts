/**
 * The agents that a command line names.
 */
import { validateHeaderName, validateHeaderValue } from "node:http"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as AgentClient from "../a2a/AgentClient.ts"
import { type Link, remoteAgent } from "../a2a/client/remoteAgent.ts"
import type { Agent } from "../agent/definition.ts"
import type { ConnectError } from "../call/ConnectError.ts"
import { Mistake } from "./failure.ts"

/** A faulty header is named by its place, since any part of it may be a secret. */
const readHeader = (line: string, index: number): Effect.Effect<readonly [string, string], Mistake> =>
  Effect.try({
    try: () => {
      const [, name = "", value = ""] = /^([^:]*):(.*)$/s.exec(line)?.map((part) => part.trim()) ?? []
      validateHeaderName(name)
      validateHeaderValue(name, value)
      return [name.toLowerCase(), value] as const
    },
    catch: () =>
      new Mistake({
        message: `--header number ${index + 1} is not an HTTP header; write it as "Name: value", in ASCII and on one line`
      })
  })

/** Reaches the agent at an address or in a card file. `headers` are `Name: value` lines. */
export const connect = Effect.fnUntraced(function* (
  source: string,
  headers: ReadonlyArray<string>,
  options?: Pick<Link, "freeForm">
): Effect.fn.Return<Agent, ConnectError | Mistake> {
  const link = { ...options, headers: Object.fromEntries(yield* Effect.forEach(headers, readHeader)) }
  return remoteAgent(yield* AgentClient.readCard(source, link), link)
})

/** Reaches all the agents at once. One that is named twice counts once, and two that share an id are refused. */
export const connectAll = Effect.fnUntraced(function* (
  sources: ReadonlyArray<string>,
  headers: ReadonlyArray<string>
): Effect.fn.Return<Array<Agent>, ConnectError | Mistake> {
  const reached = yield* Effect.forEach(
    sources,
    (source) => Effect.map(connect(source, headers), (agent) => ({ agent, source })),
    { concurrency: 16 }
  )
  const distinct = Arr.dedupeWith(reached, (a, b) => JSON.stringify(a.agent.card) === JSON.stringify(b.agent.card))
  for (const later of distinct) {
    const first = distinct.find(({ agent }) => agent.id === later.agent.id) ?? later
    if (first === later) continue
    const clash = `${first.source} and ${later.source} are both the agent "${later.agent.id}"`
    return yield* new Mistake({ message: `${clash}; leave one out, or give it another id` })
  }
  return distinct.map(({ agent }) => agent)
})
