// `npm run check:package` runs this to try the installed `troupe` command, with none of the optional peers beside it.
import assert from "node:assert/strict"
import { spawn, spawnSync } from "node:child_process"
import { once } from "node:events"
import { readFileSync, writeFileSync } from "node:fs"
import { createRequire } from "node:module"

const command = "node_modules/.bin/troupe"
const env = { PATH: process.env.PATH, OPENAI_API_KEY: "unused" }
const troupe = (...args: Array<string>) => spawnSync(command, args, { env, encoding: "utf8", timeout: 60_000 })

const printed = (...args: Array<string>): string => {
  const { error, status, stderr, stdout } = troupe(...args)
  assert.equal(status, 0, `troupe ${args[0]} failed: ${error?.message ?? stderr}`)
  return stdout
}

assert.ok(printed("--version").includes(createRequire(import.meta.url)("effect-troupe/package.json").version))

const server = spawn(command, ["serve", "served.js", "--json"], { env, stdio: ["ignore", "pipe", "inherit"] })
try {
  const [line] = await once(server.stdout, "data", { signal: AbortSignal.timeout(60_000) })
  const { address, port } = JSON.parse(String(line))

  assert.match(printed("card", address), /add\(a: number, b: number\)/)
  assert.equal(JSON.parse(printed("tools", address))[0].function.name, "maths_add")
  assert.equal(printed("call", address, "add", '{"a": 19, "b": 23}'), "42\n")
  assert.equal(printed("mcp", address), "")

  const run = troupe("run", "--model", "openai:m", "--base-url", `http://127.0.0.1:${port}`, "Add")
  assert.equal(run.status, 1)
  assert.match(run.stderr, /npm install openai/)
} finally {
  server.kill()
}

const event = { _tag: "ToolStarted", key: "0", path: [], at: 0, name: "maths_add", input: {} }
writeFileSync("run.jsonl", JSON.stringify(event))
assert.equal(printed("timeline", "run.jsonl"), "run.html\n")
assert.match(readFileSync("run.html", "utf8"), /maths_add/)
