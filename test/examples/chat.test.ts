import { cpSync, mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { spawnSync } from "node:child_process"
import { expect, it, onTestFinished } from "vitest"
import { bundle } from "../bundle.ts"
import { launch } from "../launch.ts"

it.each([
  [["--port", "http"], '--port takes 0 to 65535, not "http"'],
  [["--model", "gpt"], '--model takes openai:<id> or anthropic:<id>, not "gpt"'],
  [["--model", "openai:some-model"], "set OPENAI_API_KEY"],
  [["--database", "x"], "Unknown option '--database'"]
])("the chat example refuses %j in one line", async (args, message) => {
  const { code, stderr } = await (await launch("examples/chat.ts", args)).ended
  expect({ code, lines: stderr.trim().split("\n") }).toEqual({ code: 1, lines: [expect.stringContaining(message)] })
})

it("the chat example says what to install where React is missing", async () => {
  const folder = mkdtempSync(join(tmpdir(), "chat-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  cpSync(dirname(await bundle("examples/chat.ts")), folder, { recursive: true })
  const { status, stderr } = spawnSync(process.execPath, ["main.mjs"], { cwd: folder, env: {}, encoding: "utf8" })

  expect(stderr).toContain("npm install -D react react-dom ai @ai-sdk/react esbuild @effect/sql-libsql\n")
  expect(status).toBe(1)
})
