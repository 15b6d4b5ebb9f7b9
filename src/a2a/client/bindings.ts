/**
 * The requests of A2A 1.0 and 0.3, over JSON-RPC and over HTTP+JSON.
 */
import type * as Card from "../../message/card.ts"
import { isRecord } from "../../schema/json.ts"
import { type Dialect, dialectOf } from "../dialect/dialect.ts"
import { extensionUri } from "../extension.ts"
import { Exchange, type Request } from "./http.ts"
import type { ResolvedLimits } from "./limits.ts"
import { replies } from "./replies.ts"
import type { Replies, Transport } from "./transport.ts"

type Operation =
  | { readonly method: "SendMessage" | "SendStreamingMessage"; readonly params: object }
  | { readonly method: "SubscribeToTask" | "GetTask" | "CancelTask"; readonly id: string }

interface Binding {
  /** A request with no body is a GET. */
  readonly request: (operation: Operation) => { readonly url: URL; readonly body?: object }
  /** What a reply holds, unless it is an error. */
  readonly unwrap: (reply: Readonly<Record<string, unknown>>) => unknown
}

const jsonRpc = (url: URL, { tenant }: Card.Protocol, { methods }: Dialect): Binding => ({
  request: (operation) => {
    const { method } = operation
    const params =
      "params" in operation ? operation.params : { id: operation.id, ...(method === "GetTask" && { historyLength: 0 }) }
    return { url, body: { jsonrpc: "2.0", id: 1, method: methods[method], params: { tenant, ...params } } }
  },
  unwrap: ({ result }) => result
})

/** Text from a peer as one segment of a path. */
const segment = (text: string): string => encodeURIComponent(text.toWellFormed())

const rest = (base: URL, { tenant, version }: Card.Protocol, { pathPrefix }: Dialect): Binding => {
  const root = `${base.origin}${base.pathname.replace(/\/$/, "")}${tenant ? `/${segment(tenant)}` : ""}${pathPrefix}`
  const at = (path: string): URL => new URL(root + path + base.search)
  return {
    request: (operation) => {
      if ("params" in operation) {
        const url = at(operation.method === "SendMessage" ? "/message:send" : "/message:stream")
        return { url, body: operation.params }
      }
      const task = `/tasks/${segment(operation.id)}`
      if (operation.method === "CancelTask") return { url: at(`${task}:cancel`), body: {} }
      if (operation.method === "SubscribeToTask") {
        return { url: at(`${task}:subscribe`), ...(version === "1.0" && { body: {} }) }
      }
      const url = at(task)
      url.searchParams.set("historyLength", "0")
      return { url }
    },
    unwrap: (reply) => ("error" in reply || "code" in reply ? undefined : reply)
  }
}

/** The caller's own headers may ask for other extensions. */
const withExtension = (asked: string | undefined): string =>
  asked?.includes(extensionUri) ? asked : asked ? `${asked}, ${extensionUri}` : extensionUri

/** Where a call's requests go, and what each of them carries. */
export interface Target extends Pick<Request, "url" | "headers" | "pool" | "tls"> {
  readonly limits: ResolvedLimits
}

export const transportOf = (protocol: Card.Protocol, target: Target): Transport => {
  const { limits, pool, tls } = target
  const { extension, streaming, version } = protocol
  const dialect = dialectOf(version, protocol.binding)
  const { request, unwrap } = (protocol.binding === "JSONRPC" ? jsonRpc : rest)(target.url, protocol, dialect)
  const asTask = (result: unknown): unknown => ({ task: dialect.decodeTask(result) })

  const call = (operation: Operation, decode: (result: unknown) => unknown, repeatable = true): Replies => {
    const { body, url } = request(operation)
    const isStream = operation.method === "SendStreamingMessage" || operation.method === "SubscribeToTask"
    const headers: Record<string, string> = Object.assign({}, target.headers)
    if (extension) headers[dialect.extensionHeader] = withExtension(headers[dialect.extensionHeader])
    if (body) headers["content-type"] = "application/json"
    headers.accept = isStream ? "text/event-stream" : "application/json"
    headers["a2a-version"] = version
    const exchange = new Exchange({
      url,
      headers,
      body: body && JSON.stringify(body),
      pool,
      tls,
      idleTimeout: limits.idleTimeout,
      repeatable
    })
    return replies(exchange, { unwrap, decode, limits })
  }

  const configuration = { historyLength: 0, ...(!streaming && { returnImmediately: true }) }
  return {
    address: target.url.origin,
    streaming,
    send: (message, metadata) => {
      const encoded = dialect.encodeSend({ message, configuration, metadata })
      const params = isRecord(encoded) ? encoded : {}
      // Only a server that has the extension promises to run a repeated message once.
      return call(
        { method: streaming ? "SendStreamingMessage" : "SendMessage", params },
        dialect.decodeEvent,
        extension
      )
    },
    subscribe: (id) => call({ method: "SubscribeToTask", id }, dialect.decodeEvent),
    get: (id) => call({ method: "GetTask", id }, asTask),
    cancel: (id) => call({ method: "CancelTask", id }, asTask)
  }
}
