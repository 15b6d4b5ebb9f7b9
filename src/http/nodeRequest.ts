/**
 * Reads a request of `node:http` as frameworks leave it: perhaps under a prefix, and perhaps with its body already parsed.
 */
import type { IncomingMessage } from "node:http"
import * as HttpServerRequest from "effect/http/HttpServerRequest"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import type { Incoming, Refusal } from "./app.ts"

interface FrameworkRequest extends IncomingMessage {
  /** The path and query before a mount prefix was taken off `url`. */
  readonly originalUrl?: string | undefined
  /** What a body parser made of the body. */
  readonly body?: unknown
}

const bodyLost: Refusal = {
  status: 500,
  message:
    "The request's body was read before it reached Http.toHandler, and is not in request.body as JSON, text or bytes. " +
    "Mount the handler before the body parser; in Fastify, call it from an onRequest hook"
}

const tooDeep: Refusal = { status: 400, message: "The request's JSON nests too deeply" }

/** Reads nothing until a route does, so that the body is still there for the next middleware. */
const unreadBody = (request: IncomingMessage): ReadableStream<Uint8Array> => {
  const chunks = request.iterator({ destroyOnReturn: false })
  return new ReadableStream(
    {
      pull: async (controller) => {
        const { done, value } = await chunks.next()
        if (done) controller.close()
        else controller.enqueue(value)
      },
      // The rest is read and dropped: closing on a client that is still writing hides the reply.
      cancel: () => void chunks.return?.().then(() => request.resume())
    },
    { highWaterMark: 0 }
  )
}

/** A form's fields as pairs, unless the parser has nested them. */
const formFields = (form: object): Array<[string, string]> | undefined => {
  const fields = Object.entries(form).flatMap(([name, value]) =>
    [value].flat().map((one): [string, string] => [name, one])
  )
  return fields.every(([, value]) => Predicate.isString(value)) ? fields : undefined
}

/** Turns what a parser left in `request.body` back into bytes. */
const parsedBody = ({ body, headers }: FrameworkRequest): Result.Result<Uint8Array, Refusal> => {
  if (body instanceof Uint8Array) return Result.succeed(body)
  if (typeof body === "string") return Result.succeed(Buffer.from(body))
  const type = headers["content-type"] ?? ""
  if (body !== undefined && /^[^;]*\bjson\b/i.test(type)) {
    return Result.try({ try: () => Buffer.from(JSON.stringify(body)), catch: () => tooDeep })
  }
  const fields = Predicate.isObject(body) && /^application\/x-www-form-urlencoded\b/i.test(type) && formFields(body)
  return fields ? Result.succeed(Buffer.from(new URLSearchParams(fields).toString())) : Result.fail(bodyLost)
}

const toHeaders = (request: IncomingMessage): Headers =>
  new Headers(
    Object.entries(request.headers).flatMap(([name, value = []]) =>
      // HTTP/2's pseudo-headers, such as `:path`, are not valid names.
      name.startsWith(":") ? [] : [value].flat().map((one): [string, string] => [name, one])
    )
  )

/** A route that needs the host checks the Host header itself, so one that is not valid does not fail the request here. */
const originOf = ({ headers, socket }: IncomingMessage): string => {
  const scheme = "encrypted" in socket ? "https" : "http"
  const stated = `${scheme}://${String(headers.host ?? headers[":authority"] ?? "")}`
  return URL.canParse(stated) ? new URL(stated).origin : `${scheme}://localhost:${socket.localPort ?? ""}`
}

type Converted = Pick<Incoming, "request" | "refusal">

const convert = (request: FrameworkRequest): Converted => {
  const { method = "GET", url = "/", originalUrl = url } = request
  const headers = toHeaders(request)
  let body: ReadableStream<Uint8Array> | Uint8Array | null = null
  let refusal: Refusal | undefined
  if (method !== "GET" && method !== "HEAD") {
    if (request.readableDidRead) {
      const parsed = parsedBody(request)
      if (Result.isFailure(parsed)) refusal = parsed.failure
      else {
        body = parsed.success
        // The parser has inflated the body, and dropped its white space. A size limit applies to the larger form.
        headers.delete("content-encoding")
        headers.set("content-length", String(Math.max(body.length, Number(headers.get("content-length")))))
      }
    } else if (!request.readableEnded) body = unreadBody(request)
  }
  const source = new Request(new URL(originOf(request) + originalUrl), { method, headers, body, duplex: "half" })
  const remoteAddress = Option.fromUndefinedOr(request.socket.remoteAddress)
  return { request: HttpServerRequest.fromWeb(source).modify({ url, remoteAddress }), refusal }
}

/** Gives nothing for a request that has no web form, such as `TRACE` or `OPTIONS *`. */
export const fromNode = (request: IncomingMessage): Converted | undefined =>
  request.url?.startsWith("/") ? Result.getOrUndefined(Result.try(() => convert(request))) : undefined
