/**
 * The JSON-RPC binding, with server-sent events for streams.
 */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import { dialectOf } from "../dialect/dialect.ts"
import { errorCodes } from "../protocol.ts"
import type { Body } from "./body.ts"
import { type Backend, dispatch, readBody, versionOf } from "./dispatch.ts"
import type { HttpReply, HttpRequest } from "./exchange.ts"
import { type Refusal, refuse, toErrorInfo } from "./refusal.ts"
import { activated, orRefused, refusalHeaders, streamReply } from "./reply.ts"
import { Subscriber } from "./subscriber.ts"

type Id = string | number | null

const methods = Record.keys(dialectOf("1.0", "JSONRPC").methods)

export const jsonRpcRefusal = (refusal: Refusal, id: Id = null): HttpReply => {
  const error = { code: errorCodes[refusal.kind], message: refusal.message, data: [toErrorInfo(refusal)] }
  return {
    status: refusal.status ?? (refusal.kind === "Busy" ? 503 : 200),
    headers: refusalHeaders(refusal, "application/json"),
    body: JSON.stringify({ jsonrpc: "2.0", id, error })
  }
}

const answer = (backend: Backend, request: HttpRequest, { bytes, json }: Body): Effect.Effect<HttpReply, Refusal> => {
  if (!Predicate.isObject(json)) return refuse("InvalidRequest", "Send one JSON-RPC request object")
  const { id, jsonrpc, method: name, params } = json
  if (id !== null && typeof id !== "string" && typeof id !== "number") {
    return refuse("InvalidRequest", "The request needs an id that is a string or a number")
  }
  const reply = Effect.gen(function* () {
    if (jsonrpc !== "2.0" || typeof name !== "string") {
      return yield* refuse("InvalidRequest", 'The request needs "jsonrpc": "2.0" and a method')
    }
    const version = yield* versionOf(request, /^(message|tasks|agent)\//.test(name) ? "0.3" : "1.0", backend.legacy)
    const dialect = dialectOf(version, "JSONRPC")
    const method = methods.find((known) => dialect.methods[known] === name)
    if (method === undefined) return yield* refuse("MethodNotFound", `A2A ${version} has no method "${name}"`)

    const result = yield* dispatch(backend.operations, dialect, method, { params, caller: request, bytes })
    if (result instanceof Subscriber) {
      return streamReply(result, request, dialect, [`{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":`, "}"])
    }
    const headers = { "content-type": "application/json", ...activated(request, dialect) }
    return { status: 200, headers, body: JSON.stringify({ jsonrpc: "2.0", id, result }) }
  })
  return orRefused(reply, (refusal) => jsonRpcRefusal(refusal, id))
}

export const serveJsonRpc = (backend: Backend, request: HttpRequest): Effect.Effect<HttpReply, Refusal> =>
  Effect.flatMap(readBody(request, backend.bounds), (body) => answer(backend, request, body))
