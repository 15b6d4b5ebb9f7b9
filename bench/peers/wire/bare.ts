import { once } from "node:events"
import { Agent, createServer, type IncomingMessage, request, type RequestListener } from "node:http"
import type { AddressInfo } from "node:net"
import { inputSchema } from "../loops/scene.ts"
import type { Side } from "./side.ts"

export const listen = async (listener: RequestListener): Promise<number> => {
  const server = createServer(listener).listen(0, "127.0.0.1")
  await once(server, "listening")
  return (server.address() as AddressInfo).port
}

const read = (message: IncomingMessage, use: (body: string) => void): void => {
  let body = ""
  message
    .setEncoding("utf8")
    .on("data", (chunk: string) => (body += chunk))
    .on("end", () => use(body))
}

export const side: Side = {
  serve: () =>
    listen((incoming, response) =>
      read(incoming, (body) => {
        const { a, b } = inputSchema.parse(JSON.parse(body))
        for (let sent = 0; sent < a; sent++) response.write(`data: ${JSON.stringify("working")}\n\n`)
        response.end(`data: ${JSON.stringify(b)}\n\n`)
      })
    ),
  connect: async (port) => {
    const options = { host: "127.0.0.1", port, method: "POST", agent: new Agent({ keepAlive: true }) }
    return (a, b) =>
      new Promise((resolve, reject) => {
        const done = (body: string): void => {
          const all = body
            .split("\n\n")
            .slice(0, -1)
            .map((event): unknown => JSON.parse(event.slice("data: ".length)))
          resolve({ events: all.length - 1, text: all.at(-1) })
        }
        request(options, (response) => read(response, done))
          .on("error", reject)
          .end(JSON.stringify({ a, b }))
      })
  }
}
