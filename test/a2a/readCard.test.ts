import { Result } from "effect"
import { buildAgentTools, toAnthropicTools, toOpenAIResponsesTools, toOpenAITools } from "effect-troupe"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { readCard } from "../../src/a2a/card/readCard.ts"
import { extensionUri } from "../../src/a2a/extension.ts"
import { anthropicToolsFault, chatToolsFault, responsesToolsFault } from "../stand-ins/rules.ts"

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

  it("prefers 1.0 among the versions of a binding, and keeps its tenant", () => {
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

  it.each([
    { offers: ["HTTP+JSON 1.0", "JSONRPC 1.0"], chosen: 0 },
    { offers: ["GRPC 1.0", "JSONRPC 0.3", "HTTP+JSON 1.0"], chosen: 1 },
    { offers: ["JSONRPC 2.0", "JSONRPC 1.1", "HTTP+JSON 1.0.1"], chosen: 2 },
    { offers: ["JSONRPC 2.0", "JSONRPC 0.3"], chosen: 1 },
    { offers: ["JSONRPC 2.0"], chosen: 0 }
  ])("takes the first interface that it speaks from $offers", ({ chosen, offers }) => {
    const supportedInterfaces = offers.map((offer, index) => {
      const [protocolBinding, protocolVersion] = offer.split(" ")
      return { url: `${url}/${index}`, protocolBinding, protocolVersion }
    })
    expect(read({ name: "A", supportedInterfaces }).protocol?.url).toBe(`${url}/${chosen}`)
  })

  it("leaves the protocol to be discovered when a later release chose one that it does not speak", () => {
    const protocol = { url, binding: "WEBSOCKET", version: "1.1", streaming: true, extension: true }
    const card = read({ agentId: "a", endpoint: { address: "a2a://127.0.0.1:9000" }, protocol, mood: "calm" })
    expect([card.endpoint.port, card.protocol]).toEqual([9000, undefined])
    expect(readCard({ agentId: "a", protocol })).toMatchObject({ failure: expect.stringContaining("no endpoint") })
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

  const json = JSON.stringify({ name: "天気 🌦", url }, null, 2).replaceAll("\n", "\r\n")

  it.each([
    ["UTF-8", Buffer.from(json)],
    ["UTF-8 with a mark", Buffer.from(`\uFEFF${json}`)],
    ["UTF-16LE", Buffer.from(json, "utf16le")],
    ["UTF-16LE with a mark", Buffer.from(`\uFEFF${json}`, "utf16le")],
    ["UTF-16BE", Buffer.from(json, "utf16le").swap16()],
    ["UTF-16BE with a mark", Buffer.from(`\uFEFF${json}`, "utf16le").swap16()]
  ])("reads bytes in %s", (_, bytes) => expect(read(bytes).name).toBe("天気 🌦"))

  it.each([
    { name: "A", service_endpoint: url },
    { name: "A", endpoint: url },
    { name: "A", endpoint: { url } },
    { name: "A", endpoints: { docs: "https://docs.test", a2a: url } },
    {
      name: "A",
      agentId: 7,
      services: [
        { name: "web", endpoint: "https://web.test" },
        { name: "A2A", endpoint: url }
      ]
    },
    {
      name: "A",
      interfaces: [
        { type: "mcp", url: "https://mcp.test" },
        { protocol: "json-rpc 2.0", url }
      ]
    },
    { name: "A", supportedInterfaces: [url] },
    { name: "A", supportedInterfaces: [], url: ` ${url}\n`, preferredTransport: "https" },
    { name: "A", url: "127.0.0.1:9000/rpc" },
    { display_name: "A", url },
    { agentCard: { name: "A", url }, attestations: {} }
  ])("finds the endpoint of %j", (raw) => {
    expect(read(raw)).toMatchObject({ agentId: "a", protocol: { url, binding: "JSONRPC" } })
  })

  it.each(["REST", "HTTP_JSON", "http+json", "TRANSPORT_PROTOCOL_HTTP_JSON"])(
    "reads the binding %s",
    (preferredTransport) => {
      expect(read({ name: "A", url, preferredTransport }).protocol?.binding).toBe("HTTP+JSON")
    }
  )

  it("takes a bare domain as HTTPS", () => {
    expect(read({ name: "A", url: "agents.test/a2a" }).protocol?.url).toBe("https://agents.test/a2a")
  })

  it("leaves the protocol to be discovered when an entry points at the real card", () => {
    const card = read({ name: "A", url: "https://agents.test/desk/.well-known/agent-card.json" })
    expect(card.endpoint.address).toBe("a2as://agents.test:443/desk")
    expect(card.protocol).toBeUndefined()
  })

  it("reads parameters that are listed by name", () => {
    const skills = [{ id: "a", parameters: { city: { type: "string", required: true } } }]
    expect(read({ name: "A", url, skills }).skills).toEqual([{ name: "a", inputSchema: schema }])
  })

  it.each([false, true])("gives tools that the providers accept from careless schemas (strict: %s)", (strict) => {
    const warnings = vi.spyOn(process, "emitWarning").mockImplementation(() => {})
    onTestFinished(() => warnings.mockRestore())
    const skills = [
      { city: "string" },
      { city: { type: "str", required: true } },
      { city: { type: "string", pattern: "(?P<name>[" } },
      { city: { $ref: "#/definitions/Missing" } },
      { city: { $ref: "https://schemas.test/city.json" } },
      { "a city": { type: "array" }, n: { enum: "x", minimum: "1" }, none: null }
    ].map((properties) => ({ name: "Find. A city \ud83c", inputSchema: { properties, required: "city" } }))
    const { skipped, tools } = buildAgentTools([{ name: "Agent ".repeat(20), description: "", url, skills }])
    expect([tools.length, skipped]).toEqual([skills.length, []])
    expect(chatToolsFault(toOpenAITools(tools, { strict }))).toBeUndefined()
    expect(responsesToolsFault(toOpenAIResponsesTools(tools, { strict }))).toBeUndefined()
    expect(anthropicToolsFault(toAnthropicTools(tools, { strict }))).toBeUndefined()
  })

  const nested = (levels: number) =>
    `{"name":"A","url":"${url}","skills":[{"inputSchema":${'{"not":'.repeat(levels)}{}${"}".repeat(levels)}}]}`

  const cyclic: Record<string, unknown> = {}
  cyclic.self = cyclic

  it.each<[unknown, string]>([
    [undefined, "must be an object"],
    [cyclic, "circular"],
    [" \r\n", "empty"],
    ["[]", "not array"],
    ['{"name": "A",', "not JSON"],
    [nested(200), "nests deeper than 128"],
    [nested(50_000), "nests deeper than 128"],
    [JSON.parse(nested(50_000)), "nests deeper than 128"],
    [{ name: "A", url: "https://${HOST}/a2a" }, "placeholder"],
    [{ name: "A", url: "/a2a" }, "relative"],
    [{ name: "A", agentId: 7, endpoints: { status: url } }, "no endpoint"],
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
