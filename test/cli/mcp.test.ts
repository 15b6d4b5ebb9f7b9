import { Client } from "@modelcontextprotocol/sdk/client/index.js"
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js"
import { describe, expect, it, vi } from "vitest"
import { bundle } from "../bundle.ts"
import { complaint, shell } from "./shell.ts"

const { desk, start, troupe } = shell()

describe.concurrent("troupe mcp", () => {
  it("lets the official client list, call and cancel agents' skills", async ({ onTestFinished }) => {
    const [front, back] = [await desk({ token: "t" }), await desk({ agentId: "back" })]
    const args = [await bundle("src/cli/main.ts"), "mcp", front.address, back.address, "-H", "Authorization: Bearer t"]
    const client = new Client({ name: "editor", version: "1.0.0" })
    onTestFinished(() => client.close())
    await client.connect(new StdioClientTransport({ command: process.execPath, args }))

    const names = (await client.listTools()).tools.map(({ name }) => name)
    expect(names).toEqual(["desk_echo", "desk_fail", "desk_wait", "back_echo", "back_fail", "back_wait"])
    expect(await client.callTool({ name: "desk_echo", arguments: { text: "hi" } })).toMatchObject({
      content: [{ type: "text", text: "hi" }]
    })

    const abort = new AbortController()
    const waiting = client.callTool({ name: "back_wait", arguments: { message: "Stay" } }, undefined, {
      signal: abort.signal
    })
    await vi.waitUntil(() => back.seen.includes("started"), 20_000)
    abort.abort(new Error("Never mind"))
    await expect(waiting).rejects.toThrow("Never mind")
    await vi.waitUntil(() => back.seen.includes("cancelled"), 4000)
  })

  it("gives up on a call at --timeout, and goes on serving", async ({ onTestFinished }) => {
    const args = [await bundle("src/cli/main.ts"), "mcp", (await desk()).address, "--timeout", "100ms"]
    const client = new Client({ name: "editor", version: "1.0.0" })
    onTestFinished(() => client.close())
    await client.connect(new StdioClientTransport({ command: process.execPath, args }))

    expect(await client.callTool({ name: "desk_wait", arguments: { message: "Stay" } })).toMatchObject({
      isError: true,
      content: [{ text: expect.stringContaining("timed out after 100ms") }]
    })
    expect((await client.listTools()).tools).toHaveLength(3)
  })

  it("ends when stdin does", async () => {
    const { child, ended } = await start("mcp", (await desk()).address)
    child.stdin.end()

    expect(await ended).toEqual({ code: 0, stdout: "", stderr: "" })
  })

  it("does not start with a wrong address", async () => {
    expect(complaint(await troupe("mcp", "grpc://localhost:1"))).toContain("grpc:// is not supported")
  })
})
