import { once } from "node:events"
import { mkdtemp, rm, writeFile } from "node:fs/promises"
import type { IncomingMessage, RequestListener } from "node:http"
import { createServer } from "node:https"
import type { AddressInfo } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import type { TLSSocket } from "node:tls"
import { pathToFileURL } from "node:url"
import { Effect, Redacted } from "effect"
import { Agent, AgentClient, buildAgentTools, createAgentClient } from "effect-troupe"
import { describe, expect, it, onTestFinished } from "vitest"
import { collect } from "../promise/serve.ts"
import { ca, cert, key } from "./certificate.ts"
import { listen } from "./sdkServer.ts"

const run = Effect.runPromise
const hi = { message: "hi" }
const headers = { authorization: "secret" }
const cardOf = (url: string) => ({ name: "Büro", supportedInterfaces: [{ url }] })
const ask = (address: string, options: AgentClient.Options) =>
  run(Effect.flatMap(AgentClient.connect(address, options), (agent) => Agent.call(agent, "ask", hi)))

/** Serves a card that names `url()`, and answers each call with the credentials that came with it. */
const agentAt =
  (url: () => string): RequestListener =>
  (request, response) => {
    const message = { messageId: "m", role: "ROLE_AGENT", parts: [{ text: credentialsIn(request) }] }
    response.end(JSON.stringify(request.method === "GET" ? cardOf(url()) : { result: { message } }))
  }
const credentialsIn = ({ headers, socket }: IncomingMessage) => {
  const hasCertificate = "encrypted" in socket && (socket as TLSSocket).getPeerX509Certificate() !== undefined
  return [headers.authorization, hasCertificate && "certificate"].filter(Boolean).join(" ") || "none"
}

const listenSecurely = async (listener: RequestListener) => {
  const options = { ca, cert, key, requestCert: true, rejectUnauthorized: false }
  const server = createServer(options, listener).listen(0, "127.0.0.1")
  await once(server, "listening")
  onTestFinished(() => server.close().closeAllConnections())
  const { port } = server.address() as AddressInfo
  return { url: `https://127.0.0.1:${port}`, address: `a2as://127.0.0.1:${port}` }
}

describe("readCard", () => {
  const card = cardOf("http://127.0.0.1:1/rpc")
  const save = async (bytes: Uint8Array | string) => {
    const folder = await mkdtemp(join(tmpdir(), "cards "))
    onTestFinished(() => rm(folder, { recursive: true }))
    await writeFile(join(folder, "card.json"), bytes)
    return join(folder, "card.json")
  }

  it("reads the same card from an address, a URL, a path, a file URL, an object and JSON", async () => {
    const utf16 = Buffer.from(`\uFEFF${JSON.stringify(card)}`, "utf16le")
    const path = await save(utf16)
    const { address, url } = await listen((_, response) => response.end(utf16))
    const file = pathToFileURL(path)
    for (const source of [address, new URL(`${url}/card.json`), path, file, file.href, card, JSON.stringify(card)]) {
      expect(await run(AgentClient.readCard(source))).toMatchObject({
        name: "Büro",
        protocol: { url: "http://127.0.0.1:1/rpc" }
      })
    }
  })

  it("names the source and the cause when it cannot", async () => {
    const path = await save("<html>")
    const cause = async (source: string, cardBytes?: number) =>
      (await run(Effect.flip(AgentClient.readCard(source, { limits: { cardBytes } })))).message
    expect(await cause(path)).toMatch(/card\.json.*not JSON/)
    expect(await cause(path, 5)).toContain("limits.cardBytes")
    expect(await cause(`${path}.missing`)).toContain("ENOENT")
    expect(await cause("localhost:50055")).toContain("no scheme")
  })
})

describe("TLS", () => {
  it("trusts an authority only for the clients that name it, through every entry point", async () => {
    const { address } = await listenSecurely(agentAt(() => "/"))
    const tls = { ca }
    expect(await ask(address, { tls })).toBe("none")
    const client = createAgentClient({ address, tls: { ca: [Buffer.from(ca)] } })
    const card = await client.getAgentCard()
    expect(await collect(await client.call("ask", hi))).toMatchObject([{ type: "done", text: "none" }])
    await client.close()
    expect(await buildAgentTools([card], { tls }).tools[0]?.execute(hi)).toBe("none")
    expect(await run(Agent.call(await run(AgentClient.fromCard(card, { tls })), "ask", hi))).toBe("none")
    await expect(ask(address, {})).rejects.toMatchObject({
      reason: { _tag: "Unreachable", detail: expect.stringContaining("certificate") }
    })
  })

  it("presents a client certificate to its own origin alone, and shares that connection with nobody", async () => {
    const other = await listenSecurely(agentAt(() => "/"))
    const pointer = await listenSecurely(agentAt(() => other.url))
    const options = { headers, tls: { ca, cert, key: Redacted.make(key) } }
    expect(await ask(other.address, options)).toBe("secret certificate")
    expect(await ask(other.address, { tls: { ca } })).toBe("none")
    expect(await ask(pointer.address, options)).toBe("none")
  })

  it("refuses a path in place of PEM, and a certificate without its key", () => {
    const address = "a2as://127.0.0.1:1"
    expect(() => createAgentClient({ address, tls: { ca: "./ca.pem" } })).toThrow("tls.ca must be PEM")
    expect(() => buildAgentTools([], { tls: { cert } })).toThrow("must be given together")
  })

  it("sends no credentials down to plain HTTP, and follows no redirect there", async () => {
    const plain = await listen(agentAt(() => "/"))
    const pointer = await listenSecurely(agentAt(() => plain.url))
    expect(await ask(pointer.address, { headers, tls: { ca } })).toBe("none")
    const down = await listenSecurely((_, response) => response.writeHead(302, { location: plain.url }).end())
    const up = await listen((_, response) => response.writeHead(302, { location: down.url }).end())
    for (const { address } of [down, up]) {
      await expect(ask(address, { headers, tls: { ca } })).rejects.toThrow("redirects from https: to http:")
    }
  })
})

describe("credentials", () => {
  it("reach an agent whose card spells loopback another way", async () => {
    const server = await listen(agentAt((): string => `http://localhost:${server.port}`))
    expect(await ask(server.address, { headers })).toBe("secret")
  })

  it("do not come back with a redirect that another origin chose", async () => {
    const seen: Array<string> = []
    const away = await listen((_, response) => response.writeHead(302, { location: `${home.url}/back` }).end())
    const home: { url: string } = await listen((request, response) => {
      seen.push(credentialsIn(request))
      if (request.url === "/back") response.end(JSON.stringify(cardOf("/")))
      else response.writeHead(302, { location: away.url }).end()
    })
    await run(AgentClient.readCard(home.url, { headers }))
    expect(seen).toEqual(["secret", "none"])
  })
})
