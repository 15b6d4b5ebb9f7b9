import type { IncomingHttpHeaders, ServerResponse } from "node:http"
import { json } from "node:stream/consumers"
import { expect, vi } from "vitest"
import type * as Wire from "../../src/a2a/protocol.ts"
import { listen } from "./sdkServer.ts"

/** A webhook on loopback, which keeps what is posted to it. By default it answers 200. */
export const receiver = async (respond: (response: ServerResponse, count: number) => unknown = (it) => it.end()) => {
  const posts: Array<{ headers: IncomingHttpHeaders; body: { task?: Wire.Task } & Wire.Task }> = []
  const { url } = await listen((request, response) => {
    void json(request).then((body) => respond(response, posts.push({ headers: request.headers, body: body as never })))
  })
  const states = () => posts.map(({ body }) => (body.task ?? body).status.state.replace("TASK_STATE_", ""))
  const heard = (...expected: Array<string>) => vi.waitFor(() => expect(states()).toEqual(expected), 20_000)
  return { url: `${url}/hook`, posts, states, heard }
}
