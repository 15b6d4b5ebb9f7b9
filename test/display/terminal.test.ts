import { execFile } from "node:child_process"
import { mkdtemp, rm } from "node:fs/promises"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { promisify } from "node:util"
import { Deferred, Effect, Exit, Schema, Scope } from "effect"
import { Agent, AgentServer, Call, Tool } from "effect-troupe"
import { expect, it, onTestFinished, vi } from "vitest"
import { bundle, root } from "../bundle.ts"
import { answer } from "../examples/answer.ts"
import { type Script, startStandIn } from "../stand-ins/index.ts"

type Env = Record<string, string>

/** Runs a program in a tmux of its own, whose environment is made from nothing. */
const terminal = async (program: string, args: Array<string>, env: Env, columns: number, rows: number) => {
  const folder = await mkdtemp(join(tmpdir(), "terminal-"))
  const options = { cwd: root, env: { PATH: process.env.PATH, LANG: "C.UTF-8", ...env } }
  const tmux = async (...words: Array<string>) =>
    (await promisify(execFile)("tmux", ["-u", "-f", "/dev/null", "-S", join(folder, "socket"), ...words], options))
      .stdout
  const shell = ["sh", "-c", 'trap : INT; "$@"; echo "exit $?"; sleep 60', "sh"]
  await tmux(
    "new-session",
    "-d",
    "-x",
    `${columns}`,
    "-y",
    `${rows}`,
    ...shell,
    process.execPath,
    await bundle(program),
    ...args
  )
  onTestFinished(() => tmux("kill-server").then(() => rm(folder, { recursive: true })))

  /** The screen and all that has scrolled off it, with all times made alike. */
  const screen = async (...flags: Array<string>) =>
    (await tmux("capture-pane", "-p", "-S", "-", ...flags)).trimEnd().replace(/\d\.\ds/g, "0.0s")
  const showing = (text: string) =>
    vi.waitFor(async () => {
      const shown = await screen()
      expect(shown).toContain(text)
      return shown.split("\n")
    }, 15_000)
  return { tmux, screen, showing }
}

const calling =
  (text: string, ...names: Array<string>): Script =>
  ({ results }) => ({
    usage: { input: 10, output: 5 },
    ...(results.length === 0 ? { calls: names.map((name) => ({ name, arguments: {} })) } : { text })
  })

const troupeRun = async (script: Script, columns: number, rows: number, env: Env = {}) => {
  const gate = Deferred.makeUnsafe<string>()
  const restarts: Array<string> = []
  const shared = { description: "Works", inputSchema: Schema.Struct({}) }
  const tools = [
    Tool.make("read", {
      ...shared,
      execute: () => Effect.andThen(Call.progress("正在读取🚀第一季度的销售报告\x1b[2J"), Deferred.await(gate))
    }),
    Tool.make("deploy", { ...shared, needsApproval: true, execute: () => Deferred.await(gate) }),
    Tool.make("restart", { ...shared, needsApproval: true, execute: () => Effect.sync(() => restarts.push("once")) })
  ]
  const scope = Scope.makeUnsafe()
  onTestFinished(() => Effect.runPromise(Scope.close(scope, Exit.void)))
  const server = AgentServer.make(Agent.fromTools("ops", { description: "Operations", tools }), { port: 0 })
  const { address } = await Effect.runPromise(Scope.provide(server, scope))
  const standIn = await startStandIn({ script })
  onTestFinished(standIn.close)
  const args = ["run", "--model", "openai:m", "--base-url", standIn.openaiUrl, "--agent", address, "Go"]
  const opened = await terminal("src/cli/main.ts", args, { OPENAI_API_KEY: standIn.apiKey, ...env }, columns, rows)
  return { ...opened, restarts, release: () => Effect.runSync(Deferred.succeed(gate, "read")) }
}

it("redraws one tree in place in a narrow terminal, with Chinese text cut to fit", async () => {
  const { release, screen, showing } = await troupeRun(calling("完成\x1b[2J", "ops_read"), 36, 10)

  expect(await showing("正在")).toEqual(["• troupe 0.0s", "└ • ops_read 0.0s  正在读取🚀第一…"])
  expect(await screen("-e")).toContain("\x1b[36m")
  release()
  expect(await showing("exit")).toEqual([
    "✓ troupe 0.0s 30 tokens",
    "├ ✓ m 0.0s 15 tokens",
    "├ ✓ ops_read 0.0s  正在读取🚀第一…",
    "└ ✓ m 0.0s 15 tokens",
    "完成\\x1b[2J",
    "exit 0"
  ])
})

it("keeps a tall tree within a short terminal, and uses no colour under NO_COLOR", async () => {
  const script = calling("Done", ...Array<string>(12).fill("ops_read"))
  const { release, screen, showing } = await troupeRun(script, 36, 6, { NO_COLOR: "1" })

  expect(await showing("… and 9 more")).toHaveLength(5)
  expect(await screen("-e")).not.toContain("\x1b")
  release()
  expect((await showing("exit")).slice(4)).toEqual(["… and 11 more", "Done", "exit 0"])
})

it("asks for approvals one at a time, and takes nothing typed beforehand for an answer", async () => {
  const { restarts, showing, tmux } = await troupeRun(calling("Done", "ops_restart", "ops_restart"), 60, 20)
  await showing("[y/N]")
  await tmux("send-keys", "y", "Enter", "y", "Enter")
  await showing("[y/N] y\ny\n[ops]")
  await tmux("send-keys", "n", "Enter")
  const lines = await showing("exit 0")

  expect(restarts).toEqual(["once"])
  expect(lines.filter((line) => line.includes("[y/N]")).map((line) => line.at(-1))).toEqual(["y", "n"])
  expect(lines.filter((line) => line.includes("troupe"))).toEqual(["✓ troupe 0.0s 30 tokens"])
})

it("draws an approved call as running, though it has said nothing since", async () => {
  const { showing, tmux } = await troupeRun(calling("Done", "ops_deploy"), 60, 20)
  await showing("[y/N]")
  await tmux("send-keys", "y", "Enter")

  expect((await showing("└")).slice(1)).toEqual(["• troupe 0.0s", "└ • ops_deploy 0.0s"])
})

it("cancels on Ctrl-C at a prompt, and leaves the cursor showing", async () => {
  const { restarts, showing, tmux } = await troupeRun(calling("Done", "ops_restart"), 60, 20)
  await showing("[y/N]")
  await tmux("send-keys", "C-c")

  expect((await showing("exit")).slice(1)).toEqual([
    "- troupe 0.0s  cancelled",
    "└ - ops_restart 0.0s  cancelled",
    "exit 130"
  ])
  expect(restarts).toEqual([])
  expect(await tmux("display-message", "-p", "#{cursor_flag}")).toBe("1\n")
})

it("npm start shows its call above its answer", async () => {
  const { showing } = await terminal("examples/start.ts", [], {}, 160, 20)

  expect((await showing("exit")).slice(-3)).toEqual([
    "✓ file-agent_readFile 0.0s  Reading package.json",
    answer,
    "exit 0"
  ])
})

it("npm start gives each call of a model a row of its own", async () => {
  const standIn = await startStandIn({ script: calling("Done", "file-agent_listFiles", "file-agent_readFile") })
  onTestFinished(standIn.close)
  const env = { OPENAI_BASE_URL: standIn.openaiUrl, OPENAI_API_KEY: standIn.apiKey }
  const { showing } = await terminal("examples/start.ts", ["--model", "openai:m"], env, 160, 20)

  expect((await showing("exit 0")).filter((line) => /^[✓✗] file-agent_/.test(line))).toHaveLength(2)
})

it("counts an evaluation's runs on one line, and leaves only its table", async () => {
  const { showing, tmux } = await terminal("test/testing/evaluation.ts", [], {}, 100, 20)

  expect(await showing("2 of 3")).toEqual(["Evaluating: 2 of 3 runs, 1 failed"])
  await tmux("send-keys", "C-d")
  expect((await showing("exit 0")).slice(0, 2)).toEqual([
    "case      ok  tokens  cost  time",
    "passes  1.00       0     -  0.0s"
  ])
})
