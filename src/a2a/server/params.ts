/**
 * The params of the operations, decoded and checked.
 */
import * as Effect from "effect/Effect"
import { flow } from "effect/Function"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import { AnswerParams, CallParams, extensionUri } from "../extension.ts"
import * as Wire from "../protocol.ts"
import { decoder, noPush, type Refusal, refuse } from "./refusal.ts"

type Decode<A> = (input: unknown) => Effect.Effect<A, Refusal>

export const withCamelCase = (params: unknown): unknown =>
  Predicate.isObject(params) ? Record.mapKeys(params, Wire.toCamelCase) : params

const historyLength = Wire.optional(Schema.Natural)

const Send = Schema.Struct({
  message: Wire.Message,
  configuration: Wire.optional(
    Schema.Struct({
      historyLength,
      returnImmediately: Wire.optional(Schema.Boolean),
      taskPushNotificationConfig: Schema.optional(Schema.Unknown)
    })
  ),
  metadata: Wire.Message.fields.metadata
})
export type Send = typeof Send.Type

const TaskQuery = Schema.Struct({ id: Schema.String, historyLength })

const isEmpty = ({ data, raw, text, url }: Wire.Part): boolean =>
  data === undefined && (text ?? raw ?? url ?? null) === null

const checkSend = (send: Send): Effect.Effect<Send, Refusal> => {
  const { messageId, parts, role } = send.message
  if (messageId === "") return refuse("InvalidParams", "The message needs a messageId")
  if (role !== "ROLE_USER") return refuse("InvalidParams", "The message's role must be ROLE_USER")
  if (parts.length === 0 || parts.some(isEmpty)) {
    return refuse("InvalidParams", "The message needs at least one part, and each part one of text, raw, url and data")
  }
  return send.configuration?.taskPushNotificationConfig ? noPush : Effect.succeed(send)
}

const decodeUnchecked = decoder("params", Send)
const underExtension = `metadata under ${extensionUri}`

export const decodeSend: Decode<Send> = (input) => Effect.flatMap(decodeUnchecked(input), checkSend)
export const decodeTaskQuery: Decode<typeof TaskQuery.Type> = flow(withCamelCase, decoder("params", TaskQuery))
export const decodeCall: Decode<CallParams | undefined> = decoder(underExtension, Schema.UndefinedOr(CallParams))
export const decodeAnswer: Decode<AnswerParams | undefined> = decoder(underExtension, Schema.UndefinedOr(AnswerParams))
