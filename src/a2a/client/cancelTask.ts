/**
 * Cancels a remote task from its record alone, when no call is following it.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { StoredTask } from "../../call/journal.ts"
import { Protocol, type ToolReason } from "../../errors/ToolError.ts"
import type * as Card from "../../message/card.ts"
import { noUsage, Usage, usageSince } from "../../message/usage.ts"
import type { Tool } from "../../tool/definition.ts"
import { requestCancel } from "./acknowledgement.ts"
import { certificatesOf, type ConnectionOptions, credentialsOf, resolveLimits } from "./connection.ts"
import { findRoute, isRemote, type Route } from "./remoteAgent.ts"
import { paramsIn } from "./taskView.ts"
import { transportOf } from "./transport.ts"

const isUsage = Schema.is(Usage)

interface Target extends Route {
  readonly connection: ConnectionOptions
}

/**
 * Headers are never stored, so they come from the agent among `tools` that has the task's id and origin. If there is
 * no such agent, none are sent.
 */
const findTarget = Effect.fnUntraced(function* (
  { agentId, protocol }: StoredTask,
  tools: ReadonlyArray<Tool>
): Effect.fn.Return<Target, ToolReason> {
  const skills = tools.flatMap(({ skill }) => (isRemote(skill) && skill.card.agentId === agentId ? [skill] : []))
  const agents = new Map(skills.map(({ card, connection }) => [card, connection]))
  const stored: Card.Protocol | undefined = protocol && { ...protocol, streaming: false }
  for (const [card, connection] of agents) {
    const route = yield* Effect.orElseSucceed(findRoute(card, connection), () => undefined)
    if (route === undefined) continue
    if (stored === undefined) return { ...route, connection }
    const url = new URL(stored.url)
    if (url.origin !== route.url.origin) continue
    // The query is not stored either.
    if (url.pathname === route.url.pathname) url.search = route.url.search
    return { protocol: stored, url, isTrusted: route.isTrusted, connection }
  }
  if (stored === undefined) return yield* new Protocol({ detail: "its address is not known" })
  return { protocol: stored, url: new URL(stored.url), isTrusted: false, connection: {} }
})

/**
 * Gives what the task says that it has spent since its last stored report. A failure that `isRetryable` is left for the
 * caller to try again, with credentials and an address that are found anew.
 */
export const cancelTask = Effect.fnUntraced(function* (
  task: StoredTask,
  taskId: string,
  tools: ReadonlyArray<Tool>
): Effect.fn.Return<Usage, ToolReason> {
  const { connection, isTrusted, protocol, url } = yield* findTarget(task, tools)
  const transport = transportOf(protocol, {
    url,
    headers: yield* credentialsOf(isTrusted ? connection : {}),
    pool: connection.pool,
    tls: certificatesOf(connection, isTrusted),
    limits: resolveLimits(connection.limits)
  })
  const reply = yield* requestCancel(transport, taskId, ({ isRetryable }) => !isRetryable)
  const usage = paramsIn(reply?.task?.metadata)?.usage
  return isUsage(usage) ? usageSince(task.usage ?? noUsage, usage) : noUsage
})
