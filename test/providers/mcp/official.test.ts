import { spawn } from "node:child_process"
import { once } from "node:events"
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as V2 from "@modelcontextprotocol/client"
import { Client } from "@modelcontextprotocol/sdk/client/index.js"
import { Deferred, Effect, Fiber } from "effect"
import { type AgentEvent, Call, Toolbox } from "effect-troupe"
import { Mcp } from "effect-troupe/mcp"
import { describe, expect, it, onTestFinished } from "vitest"
import { connected, identity, v1Client, v2Client, ways } from "./clients.ts"
import { beside, idsOf, logInto, run, temporaryFolder } from "./scripted.ts"

const command = process.execPath
const official = (name: string, folder: string, argument: string) => ({
  command,
  args: [beside(`../../../node_modules/@modelcontextprotocol/server-${name}/dist/index.js`), argument],
  env: { HOME: folder }
})
const ids = (names: string) => names.split(/\s+/).map((name) => `peer_${name}`)
const progressInto = (heard: Array<unknown>) =>
  Call.within({ onEvent: (event: AgentEvent.AgentEvent) => event._tag === "Progress" && heard.push(event.text) })
const eventually = (effect: Effect.Effect<string, unknown>, text: string) =>
  Effect.promise(() => expect.poll(() => run(effect), { timeout: 10_000 }).toContain(text))

describe.each(ways)("through %s", (_, open) => {
  it("the filesystem server has all its tools, and gives a file once", () =>
    Effect.gen(function* () {
      const folder = temporaryFolder()
      const module = yield* open(official("filesystem", folder, folder))
      expect(idsOf(module)).toEqual(
        ids(`read_file read_text_file read_media_file read_multiple_files write_file edit_file create_directory
          list_directory list_directory_with_sizes directory_tree move_file search_files get_file_info
          list_allowed_directories`)
      )
      const toolbox = yield* Toolbox.make([module])
      const [path, content] = [join(folder, "note.txt"), 'One "line"\nand another']
      yield* toolbox.call("peer_write_file", { path, content })
      expect(readFileSync(path, "utf8")).toBe(content)
      expect(yield* toolbox.call("peer_read_text_file", { path })).toBe(content)
      expect(yield* toolbox.call("peer_list_directory", { path: folder })).toBe("[FILE] note.txt")
      for (const name of ["a.png", "a.wav", "a.bin"]) {
        writeFileSync(join(folder, name), "bytes!")
        const parts = yield* toolbox.callParts("peer_read_media_file", { path: join(folder, name) })
        expect(parts).toMatchObject([{ type: "file", base64: btoa("bytes!") }])
      }
      const missing = yield* Effect.flip(toolbox.call("peer_read_text_file", { path: join(folder, "missing") }))
      expect(missing.reason).toMatchObject({ _tag: "Failed", detail: expect.stringContaining("ENOENT") })
    }).pipe(run))

  // The server lists its tools for roots, sampling and elicitation only to a client that offers those.
  it("the everything server has all its tools but the one that runs only as a task", () => {
    const warnings: Array<string> = []
    return Effect.gen(function* () {
      const module = yield* open(official("everything", temporaryFolder(), "stdio"))
      const toolbox = yield* Toolbox.make([module])
      expect(idsOf(module)).toEqual(
        ids(`echo get-annotated-message get-env get-resource-links get-resource-reference get-structured-content get-sum
          get-tiny-image gzip-file-as-resource toggle-simulated-logging toggle-subscriber-updates
          trigger-long-running-operation`)
      )
      expect(warnings).toEqual([expect.stringMatching(/"simulate-research-query".*task/)])
      const typesOf = (name: string, input = {}) =>
        Effect.map(toolbox.callParts(`peer_${name}`, input), (parts) => parts.map(({ type }) => type).join())
      expect(yield* toolbox.call("peer_get-sum", { a: 2, b: 3 })).toContain("5")
      expect(yield* typesOf("get-structured-content", { location: "Chicago" })).toBe("data")
      expect(yield* typesOf("get-tiny-image")).toBe("text,file,text")
      expect(yield* typesOf("get-resource-reference", { resourceType: "Blob" })).toBe("text,file,text")
      expect(yield* typesOf("get-resource-links", { count: 1 })).toBe("text,text")
      const heard: Array<unknown> = []
      yield* toolbox.call("peer_trigger-long-running-operation", { duration: 0.01, steps: 2 }).pipe(progressInto(heard))
      expect(heard).toEqual(["1 of 2", "2 of 2"])
    }).pipe(logInto(warnings), run)
  })
})

describe.each(ways.slice(1))("%s", (_, open) => {
  it("gives every page and all progress, cancels on the server, and reports its death", () =>
    Effect.gen(function* () {
      const module = yield* open({ command, args: [beside("sdkServer.mjs")] })
      expect([module.description, module.tools.length]).toEqual(["peer", 8])
      const toolbox = yield* Toolbox.make([module])
      const heard: Array<unknown> = []
      yield* toolbox.call("peer_steps", { word: "one" }).pipe(progressInto(heard))
      expect(heard).toEqual(["one", "2 of 4", "3"])
      const hanging = yield* Effect.forkChild(toolbox.call("peer_hang"))
      yield* eventually(toolbox.call("peer_process"), '"started":1,"cancelled":0')
      yield* Fiber.interrupt(hanging)
      yield* eventually(toolbox.call("peer_process"), '"cancelled":1')
      expect((yield* Effect.flip(toolbox.call("peer_die"))).reason._tag).toBe("Disconnected")
      expect((yield* Effect.flip(toolbox.call("peer_process"))).reason._tag).toBe("Unreachable")
    }).pipe(run))
})

describe("Mcp.fromClient", () => {
  it("leaves the client open, with its own progress handlers", () =>
    Effect.gen(function* () {
      const client = yield* v1Client(official("everything", temporaryFolder(), "stdio"))
      const toolbox = yield* Toolbox.make([yield* Effect.scoped(Mcp.fromClient("peer", client))])
      yield* toolbox.call("peer_echo", { message: "hi" })
      const call = { name: "trigger-long-running-operation", arguments: { duration: 0.5, steps: 50 } }
      const abort = new AbortController()
      const onprogress = () => abort.abort(new Error("heard"))
      const calling = client.callTool(call, undefined, { onprogress, signal: abort.signal })
      yield* Effect.promise(() => expect(calling).rejects.toThrow("heard"))
    }).pipe(run))

  it("says to connect a client that is not connected", async () => {
    const { message } = await run(Effect.flip(Mcp.fromClient("peer", new Client(identity))))
    expect(message).toContain("client.connect")
  })
})

describe("a server that speaks only 2026-07-28", () => {
  const program = { command, args: [beside("modern.mjs")] }
  const pinned = { versionNegotiation: { mode: { pin: "2026-07-28" } } }
  const listening = Effect.promise(async () => {
    const child = spawn(command, [...program.args, "http"], { env: {} })
    onTestFinished(() => void child.kill())
    return new URL(`http://127.0.0.1:${Number(String(await once(child.stdout, "data")))}/mcp`)
  })
  const overHttp = Effect.flatMap(listening, (url) =>
    connected(new V2.Client(identity, pinned), new V2.StreamableHTTPClientTransport(url))
  )

  it.each([
    ["stdio", () => Mcp.connect("peer", program)],
    ["HTTP", () => Effect.flatMap(listening, (url) => Mcp.connect("peer", { url }))],
    ["a client on stdio", () => Effect.flatMap(v2Client(program, pinned), (client) => Mcp.fromClient("peer", client))],
    ["a client on HTTP", () => Effect.flatMap(overHttp, (client) => Mcp.fromClient("peer", client))]
  ])("has calls, progress, cancels and list changes over %s", (_, open) =>
    Effect.gen(function* () {
      const module = yield* open()
      expect([module.description, ...idsOf(module)]).toEqual(["modern", ...ids("where counts hang grow")])
      const toolbox = yield* Toolbox.make([module])
      expect(yield* toolbox.call("peer_where", { region: "Zürich" })).toBe("Zürich")

      const heard = yield* Deferred.make<string>()
      const onEvent = (event: AgentEvent.AgentEvent) => event._tag === "Progress" && Deferred.succeed(heard, event.text)
      const hanging = yield* Effect.forkChild(toolbox.call("peer_hang").pipe(Call.within({ onEvent })))
      expect(yield* Deferred.await(heard)).toBe("waiting")
      yield* Fiber.interrupt(hanging)
      yield* eventually(toolbox.call("peer_counts"), "1 started, 1 cancelled")

      yield* toolbox.call("peer_grow")
      expect(yield* (yield* Toolbox.make([module])).call("peer_extra")).toBe("extra")
    }).pipe(run)
  )
})
