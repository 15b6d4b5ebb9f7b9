import { Result } from "effect"
import { describe, expect, it } from "vitest"
import { extensionUri } from "../../src/a2a/extension.ts"
import { readCard } from "../../src/a2a/readCard.ts"

/** Reads a card, and checks that the result is plain JSON which reads as itself. */
const read = (raw: unknown, base?: string) => {
  const card = Result.getOrThrow(readCard(raw, base === undefined ? undefined : new URL(base)))
  expect(JSON.parse(JSON.stringify(card))).toStrictEqual(card)
  expect(Result.getOrThrow(readCard(card))).toStrictEqual(card)
  return card
}

const url = "http://127.0.0.1:9000/rpc"
const schema = { type: "object", properties: { city: { type: "string" } }, required: ["city"] }

describe("readCard", () => {
  it.each([{ address: "a2a://localhost:7" }, { host: "localhost", port: 7 }])(
    "completes the endpoint %j",
    (endpoint) => {
      const card = read({ agentId: "files", skills: [{ name: "read", description: undefined }], endpoint })
      expect(card.endpoint).toEqual({ address: "a2a://localhost:7", host: "localhost", port: 7 })
      expect(card.protocol).toBeUndefined()
    }
  )

  it("prefers JSON-RPC 1.0 among a card's interfaces, and keeps its tenant", () => {
    const supportedInterfaces = [
      { url: "127.0.0.1:1", protocolBinding: "GRPC" },
      { url, protocolBinding: "JSONRPC", protocolVersion: "0.3" },
      { url, protocolBinding: "JSONRPC", protocolVersion: "1.0", tenant: "acme" }
    ]
    expect(read({ name: "A", supportedInterfaces, capabilities: { streaming: true } }).protocol).toEqual({
      url,
      binding: "JSONRPC",
      version: "1.0",
      tenant: "acme",
      streaming: true,
      extension: false
    })
  })

  it("reads snake_case, a list of capabilities and a byte-order mark", () => {
    const skills = [{ name: "Find", input_schema: schema }]
    const raw = { name: "A", url, preferred_transport: "REST", capabilities: ["streaming"], skills }
    expect(read(`\uFEFF${JSON.stringify(raw)}\r\n`)).toMatchObject({
      protocol: { binding: "HTTP+JSON", version: "0.3", streaming: true },
      skills: [{ name: "Find", inputSchema: schema }]
    })
  })

  it("takes a fetched card's endpoint, and the base of its URL, from where it was found", () => {
    const found = "https://agents.test/desk/.well-known/agent.json"
    expect(read({ name: "A", url: "./rpc" }, found)).toMatchObject({
      endpoint: { address: "a2as://agents.test:443/desk" },
      protocol: { url: "https://agents.test/desk/rpc" }
    })
    expect(read({ name: "A", url: "http://0.0.0.0:81/" }, found).protocol?.url).toBe("http://agents.test:81/")
  })

  it.each([
    ["Dr. Who's Agent!", "dr-who-s-agent"],
    ["天気 エージェント", "天気-エージェント"],
    ["🤖", "agent"]
  ])("gives %s the id %s", (name, agentId) => expect(read({ name, url }).agentId).toBe(agentId))

  it("gives every skill its own name, and a card without skills one to ask", () => {
    const skills = [{ id: "a" }, { id: "a" }, { name: "a_2" }, "b", {}, null]
    expect(read({ name: "A", url, skills }).skills.map(({ name }) => name)).toEqual(["a", "a_2", "a_2_2", "b", "skill"])
    expect(read({ name: "A", description: "Knows", url }).skills).toEqual([{ name: "ask", description: "Knows" }])
  })

  it("reads a list of parameters as a schema, and a remote reference as none", () => {
    const skills = [
      { id: "a", parameters: [{ name: "city", type: "string", required: true }] },
      { id: "b", inputSchema: { $ref: "https://schemas.test/b.json" } }
    ]
    expect(read({ name: "A", url, skills }).skills).toEqual([{ name: "a", inputSchema: schema }, { name: "b" }])
  })

  it("takes the id and the schemas from the extension", () => {
    const params = { agentId: "Desk", defaultSkill: "a", skills: [{ id: "a", inputSchema: schema }] }
    const capabilities = { extensions: [{ uri: extensionUri, params }] }
    expect(read({ name: "A", supportedInterfaces: [{ url }], capabilities, skills: [{ id: "a" }] })).toMatchObject({
      agentId: "Desk",
      defaultSkill: "a",
      skills: [{ name: "a", inputSchema: schema }],
      protocol: { extension: true }
    })
  })

  const cyclic: Record<string, unknown> = {}
  cyclic.self = cyclic

  it.each([
    [undefined, "must be an object"],
    [cyclic, "circular"],
    ["<html>", "not JSON"],
    [{ status: "ok" }, "no name"],
    [{ name: "A" }, "no endpoint"],
    [{ name: "A", url: "YOUR_URL_HERE" }, "YOUR_URL_HERE"],
    [{ name: "A", url: "127.0.0.1:1", preferredTransport: "GRPC" }, "only gRPC"],
    [{ agentId: "a", endpoint: { address: "a2a://host:port" } }, "a2a://host:port"],
    [{ agentId: "a", endpoint: { host: "localhost" } }, "both a host and a port"],
    [{ agentId: "a", skills: [{ name: "x" }, { name: "x" }] }, "declared twice"],
    [{ agentId: "a", skills: [{ name: 1 }] }, "skills"]
  ])("says what is wrong with bad card %#", (raw, cause) => {
    expect(readCard(raw)).toMatchObject({ _tag: "Failure", failure: expect.stringContaining(cause) })
  })
})
