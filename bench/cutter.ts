import { type AddressInfo, connect, createServer, type Server } from "node:net"
import { Effect, type Scope } from "effect"

/** A stream is cut once this text has gone through it. */
export const cutMark = "cut here"

const makeProxy = (port: number, isForGood: boolean): Server =>
  createServer({ noDelay: true }, (caller) => {
    const agent = connect({ host: "127.0.0.1", port, noDelay: true })
    let isFollowUp = false
    caller.on("data", (chunk) => {
      const method = /"method":"(\w+)"/.exec(chunk.toString())?.[1]
      if (method !== undefined) isFollowUp = method !== "SendStreamingMessage"
      if (isFollowUp && isForGood) caller.destroy()
      else agent.write(chunk)
    })
    agent.on("data", (chunk) => {
      caller.write(chunk)
      if (!isFollowUp && chunk.includes(cutMark)) agent.destroy()
    })
    caller.on("error", () => caller.destroy()).on("close", () => agent.destroy())
    agent.on("error", () => agent.destroy()).on("close", () => caller.end())
  })

/** The address of a proxy that cuts streams. If `isForGood`, it also drops every try to find or cancel a task. */
export const cutter = (port: number, isForGood: boolean): Effect.Effect<string, never, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.callback<Server>((resume) => {
      const proxy = makeProxy(port, isForGood).listen(0, "127.0.0.1", () => resume(Effect.succeed(proxy)))
    }),
    (proxy) => Effect.sync(() => proxy.close())
  ).pipe(Effect.map((proxy) => `a2a://127.0.0.1:${(proxy.address() as AddressInfo).port}`))
