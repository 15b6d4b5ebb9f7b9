import { execFileSync } from "node:child_process"
import * as fs from "node:fs/promises"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { buildAgentTools, createAgentClient, executeAnthropicToolUse } from "effect-troupe"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { serveFiles } from "../../examples/file-agent/agent.ts"
import { launch } from "../launch.ts"

const base = await fs.mkdtemp(join(tmpdir(), "file-agent-"))
const folder = join(base, "served")
// Its name starts with the folder's, which would fool a check by prefix.
const outside = join(base, "served-not")

const connect = async (address: string) => {
  const { tools } = buildAgentTools([await createAgentClient({ address }).getAgentCard()])
  return (skill: string, input: object) => executeAnthropicToolUse(tools, { name: `file-agent_${skill}`, input })
}

let agent: Awaited<ReturnType<typeof serveFiles>>
let call: Awaited<ReturnType<typeof connect>>

beforeAll(async () => {
  await Promise.all([fs.mkdir(join(folder, "docs"), { recursive: true }), fs.mkdir(outside)])
  await fs.writeFile(join(outside, "private.txt"), "private")
  await fs.writeFile(join(folder, "docs/a.txt"), "inside")
  await fs.writeFile(join(folder, "big.txt"), Buffer.alloc(2 ** 20 + 1))
  execFileSync("mkfifo", [join(folder, "pipe")])
  const links = {
    "to-docs": "docs",
    "to-file": join(outside, "private.txt"),
    "to-folder": "../served-not",
    "to-link": "to-folder",
    dangling: join(outside, "new.txt"),
    loop: "loop"
  }
  for (const [name, target] of Object.entries(links)) await fs.symlink(target, join(folder, name))
  agent = await serveFiles({ folder })
  call = await connect(agent.address)
})

afterAll(async () => {
  await agent.shutdown()
  await fs.rm(base, { recursive: true })
})

it("writes, replaces, reads and lists files, making folders as needed", async () => {
  await call("writeFile", { path: "..notes/deep/b.txt", content: "a longer first draft" })

  expect(await call("writeFile", { path: "..notes/deep/b.txt", content: "é" })).toContain("2 bytes")
  expect(await fs.readFile(join(folder, "..notes/deep/b.txt"), "utf8")).toBe("é")
  expect(await call("readFile", { path: "docs/../..notes/deep/b.txt" })).toBe("é")
  expect(JSON.parse(await call("listFiles", { path: "..notes" }))).toEqual(["deep/"])
  expect(JSON.parse(await call("listFiles", {}))).toContain("docs/")
})

it("follows a link that stays in its folder", async () => {
  expect(await call("readFile", { path: "to-docs/a.txt" })).toBe("inside")
})

describe.each(["readFile", "writeFile", "listFiles"])("%s stays in the folder", (skill) => {
  it.each([
    ["a parent", "..", "outside the agent's folder"],
    ["a sibling", "docs/../../served-not/private.txt", "outside the agent's folder"],
    ["an absolute path", join(outside, "private.txt"), "must be relative"],
    ["a link to a file", "to-file", "through a link"],
    ["a link to a folder", "to-folder", "through a link"],
    ["a new path under such a link", "to-folder/new/new.txt", "through a link"],
    ["a chain of links", "to-link/private.txt", "through a link"],
    ["a dangling link", "dangling", "through a link"],
    ["a path under a dangling link", "dangling/new.txt", "through a link"],
    ["a link to itself", "loop", "through a link"]
  ])("given %s", async (_, path, why) => {
    await expect(call(skill, { path, ...(skill === "writeFile" && { content: "changed" }) })).rejects.toThrow(why)

    expect(await fs.readdir(outside)).toEqual(["private.txt"])
    expect(await fs.readFile(join(outside, "private.txt"), "utf8")).toBe("private")
  })
})

it.each([
  ["missing.txt", "it does not exist"],
  ["docs", "it is not a regular file"],
  ["pipe", "it is not a regular file"],
  ["docs/a.txt/b", "a file stands where the path needs a folder"],
  ["big.txt", "it has 1048577 bytes, and the limit is 1048576"]
])("says why it cannot read %s, without saying where its folder is", async (path, why) => {
  await expect(call("readFile", { path })).rejects.toMatchObject({
    message: `Tool "file-agent_readFile" failed: cannot read "${path}": ${why}`
  })
})

it("serves as its own process until it is told to stop", async () => {
  const { child, ended, printed } = await launch("examples/file-agent.ts", ["--folder", folder])
  const callProcess = await connect(await printed(/(a2a:\S+)\n/))

  expect(await callProcess("readFile", { path: "docs/a.txt" })).toBe("inside")
  child.kill("SIGTERM")
  expect(await ended).toMatchObject({ code: 0, stderr: "" })
})
