/**
 * Mounts routes, such as `AgentServer.routes`, in a web framework or on `node:http`.
 */
import type { IncomingMessage, ServerResponse } from "node:http"
import type * as HttpRouter from "effect/http/HttpRouter"
import type * as Layer from "effect/Layer"

/** Routes that are being served. Each function may be passed on alone. */
export interface Handler {
  /** Answers a web `Request`, for Hono, Next.js and Bun. Whatever else they pass is harmless. */
  readonly fetch: (request: Request) => Promise<Response>
  /**
   * Answers a request of `node:http`, Express or Fastify. With `next`, a path that no route has goes there with its body
   * unread. A body that a parser has already read is taken from `request.body`.
   */
  readonly node: (request: IncomingMessage, response: ServerResponse, next?: () => void) => void
  /**
   * Answers later requests with HTTP 503, lets an `AgentServer`'s tasks drain, ends the requests and streams that are
   * still open, and releases the layer. It may be called again. Closing the HTTP server is left to you.
   */
  readonly shutdown: () => Promise<void>
}

/**
 * Serves a layer of `HttpRouter` routes, which must need nothing but the router. The layer starts to build at once, and
 * requests wait for it. If it fails, the cause is logged and every request gets HTTP 500.
 */
export const toHandler = <A, E>(
  routes: Layer.Layer<
    A,
    E,
    | HttpRouter.HttpRouter
    | HttpRouter.Request<"Error" | "GlobalError", unknown>
    | HttpRouter.Request<"Requires" | "GlobalRequires", NoInfer<A>>
  >
): Handler => {
  // Loaded on first use, so that importing the root does not load `effect/http`.
  const handler = import("./mount.ts").then(({ mount }) => mount(routes))
  return {
    fetch: (request, bindings?: unknown) => handler.then(({ fetch }) => fetch(request, bindings)),
    node: (request, response, next) => void handler.then(({ node }) => node(request, response, next)),
    shutdown: () => handler.then(({ shutdown }) => shutdown())
  }
}
