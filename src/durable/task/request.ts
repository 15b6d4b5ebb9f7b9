/**
 * Turns a message that would start a task into the request of a durable run. No credential gets into it.
 */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { extensionUri } from "../../a2a/extension.ts"
import type * as Wire from "../../a2a/protocol.ts"
import { admitTeam, readMetadata } from "../../a2a/server/caller.ts"
import { readCall, type SkillCall } from "../../a2a/server/input.ts"
import type { Incoming } from "../../a2a/server/tasks.ts"
import { backstopTimeout, type ServerContext } from "../../a2a/server/work.ts"
import { specOf } from "../../agent/definition.ts"
import { inputParts } from "../../agent/make.ts"
import { isTyped } from "../../agent/run.ts"
import { defaultMaxDepth } from "../../call/frame.ts"
import { isCredential } from "../../call/options.ts"
import { Failed, ToolReason } from "../../errors/ToolError.ts"
import { header } from "../../http/exchange.ts"
import { type Part, toText } from "../../message/Message.ts"
import { toJson } from "../../schema/json.ts"
import { defaultTimeout } from "../../tool/execution.ts"
import { validate } from "../../tool/pipeline.ts"
import type { RunRequest } from "../records.ts"
import type { TaskCall } from "./records.ts"

const withoutCredentials = <A>(
  entries: Readonly<Record<string, A>>,
  { credentialHeader }: ServerContext
): Record<string, A> => Record.filter(entries, (_, key) => !isCredential(key) && key.toLowerCase() !== credentialHeader)

/** A caller's message as it is stored: without credentials, and without our extension's part, which the request holds. */
export const toStoredMessage = (server: ServerContext, message: Wire.Message): Wire.Message =>
  message.metadata
    ? { ...message, metadata: withoutCredentials(Record.remove(message.metadata, extensionUri), server) }
    : message

/** The call that a message makes. A model-driven agent's input is checked now, so that no refused one joins a thread. */
const checkedCall = Effect.fnUntraced(function* (
  { agent }: ServerContext,
  { message, raw, skill }: Incoming,
  hasBegun: boolean
): Effect.fn.Return<SkillCall | undefined, ToolReason> {
  if (raw !== undefined) return "reject" in raw ? yield* new Failed({ detail: raw.reject }) : undefined
  const call = yield* Effect.fromResult(readCall(agent, skill, message, hasBegun))
  const { input, tool } = call
  if (specOf(agent.card)) yield* Effect.mapError(validate(tool.id, tool.inputSchema, input), ({ reason }) => reason)
  return call
})

const timeoutOf = ({ limits }: ServerContext, { params }: Incoming, call: SkillCall | undefined): number => {
  const own = call === undefined ? Infinity : call.tool.timeout
  const otherwise = params === undefined ? defaultTimeout : backstopTimeout(params, limits)
  const longest = params?.durable
    ? limits.durableTaskExpiry
    : params?.timeLeftMs === undefined
      ? limits.taskTimeout
      : Infinity
  return Math.min(own === undefined ? otherwise : Duration.toMillis(own), longest)
}

const encodeReason = Schema.encodeSync(ToolReason)

export interface NewTask {
  readonly request: RunRequest
  /** What a model-driven agent will read. Such a task is a turn of its context's thread. */
  readonly parts: ReadonlyArray<Part> | undefined
}

export const toNewTask = Effect.fnUntraced(function* (
  server: ServerContext,
  incoming: Incoming,
  contextId: string,
  hasBegun: boolean
): Effect.fn.Return<NewTask> {
  const { agent, clock, limits } = server
  const { caller, message, params = {} } = incoming
  const { costLeft, timeLeftMs, tokensLeft } = params
  const checked = yield* Effect.result(checkedCall(server, incoming, hasBegun))
  const call = Result.getOrUndefined(checked)
  const skill = call?.tool.skill?.name ?? incoming.skill
  const timeout = timeoutOf(server, incoming, call)
  const traceparent = header(caller, "traceparent")
  const task: TaskCall = {
    message: toStoredMessage(server, message),
    contextId,
    hasBegun,
    path: params.path ?? [],
    maxDepth: params.maxDepth ?? defaultMaxDepth,
    team: yield* admitTeam(params.team ?? [], caller, server.acceptTeam),
    resultBytes: Math.min(limits.resultBytes, Number.MAX_SAFE_INTEGER),
    eventBytes: Math.min(limits.eventBytes, Number.MAX_SAFE_INTEGER),
    ...(caller.principal !== undefined && { principal: caller.principal }),
    ...(skill !== undefined && { skill }),
    ...(traceparent !== undefined && { traceparent }),
    ...(timeout < Infinity && { timeout }),
    ...(Result.isFailure(checked) && { refusal: encodeReason(checked.failure) })
  }
  const parts = call && specOf(agent.card) && inputParts(isTyped(call.tool), call.input, call.attachments)
  const request: RunRequest = {
    // Each attempt reads its input from the message. This is for the operator, and for `Durable.check`.
    input: call === undefined ? null : parts && !isTyped(call.tool) ? toText(parts.slice(0, 1)) : toJson(call.input),
    history: [],
    limits: {
      metadata: withoutCredentials(readMetadata(caller, params.metadata), server),
      ...(tokensLeft !== undefined && { tokenBudget: tokensLeft }),
      ...(costLeft !== undefined && { costBudget: costLeft })
    },
    ...(timeLeftMs !== undefined && { deadline: clock.currentTimeMillisUnsafe() + timeLeftMs }),
    task
  }
  return { request, parts }
})
