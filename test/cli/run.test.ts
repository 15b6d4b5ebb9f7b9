import { execFile } from "node:child_process"
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { promisify } from "node:util"
import { Effect, Exit, Schema, Scope } from "effect"
import { Agent, AgentEvent, AgentServer, Call, Tool } from "effect-troupe"
import { expect, it, onTestFinished, vi } from "vitest"
import { type Options, run } from "../../src/cli/commands/run.ts"
import { bundle, root } from "../bundle.ts"
import { launch } from "../launch.ts"
import { hangs, type Script, startStandIn } from "../stand-ins/index.ts"

const inputSchema = Schema.Struct({})

const calling =
  (...skills: Array<string>): Script =>
  ({ api, results }) =>
    results.length === 0
      ? { calls: skills.map((skill) => ({ name: `ops_${skill}`, arguments: {} })) }
      : { text: `${api}: ${results.map(({ text }) => text).join(" | ")}` }

const start = async (model: string, script: Script, flags: Array<string> = []) => {
  const seen: Array<string> = []
  const note = (text: string) => Effect.sync(() => (seen.push(text), text))
  const skill = (name: string, work: Effect.Effect<string, unknown>, needsApproval = false) =>
    Tool.make(name, { description: name, inputSchema, needsApproval, execute: () => work })
  const tools = [
    skill("shout", Effect.as(Call.progress("\x1b]0;title\x07\n[troupe] done"), "\x1b[2J\u009b")),
    skill("restart", note("restarted"), true),
    skill("choose", Call.ask("Which region?")),
    skill(
      "hang",
      note("began").pipe(
        Effect.andThen(Effect.never),
        Effect.onInterrupt(() => note("cancelled"))
      )
    )
  ]
  const scope = Scope.makeUnsafe()
  onTestFinished(() => Effect.runPromise(Scope.close(scope, Exit.void)))
  const server = AgentServer.make(Agent.fromTools("ops", { description: "Operations", tools }), { port: 0 })
  const { address } = await Effect.runPromise(Scope.provide(server, scope))
  const standIn = await startStandIn({ script })
  onTestFinished(standIn.close)
  const [url, key] =
    model === "anthropic" ? [standIn.anthropicUrl, "ANTHROPIC_API_KEY"] : [standIn.openaiUrl, "OPENAI_API_KEY"]
  const args = ["run", "--model", `${model}:m`, "--base-url", url, "--agent", address, ...flags, "Go"]
  return { seen, ...(await launch("src/cli/main.ts", args, { [key]: standIn.apiKey })) }
}

const eventsFile = () => {
  const folder = mkdtempSync(join(tmpdir(), "events-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  const path = join(folder, "events.jsonl")
  const decode = Schema.decodeUnknownSync(Schema.fromJsonString(AgentEvent.AgentEvent))
  return {
    path,
    tags: () =>
      readFileSync(path, "utf8")
        .trimEnd()
        .split("\n")
        .map((line) => decode(line)._tag)
  }
}

it("gives the answer as JSON, and lets no escape of an agent reach a terminal", async () => {
  const { code, stderr, stdout } = await (await start("openai", calling("shout"), ["--json"])).ended

  expect(code).toBe(0)
  expect(JSON.parse(stdout)).toMatchObject({ text: "responses: \x1b[2J\u009b", stopReason: "done" })
  expect(stderr).toContain("[ops_shout] \\x1b]0;title\\x07 [troupe] done\n")
  expect(stdout + stderr).not.toMatch(/[^\P{Cc}\n]/u)
})

it.each(["openai", "openai-chat", "anthropic"])("shows what a run on %s cost, at the prices given", async (model) => {
  const usage = { input: 3000, cached: 1000, cacheWrite: 0, output: 200 }
  const flags = ["--price", "input=3, output=15,cacheRead=.3", "--cost-budget", "0.5", "--json"]
  const { stderr, stdout } = await (await start(model, [{ text: "Done", usage }], flags)).ended

  expect(JSON.parse(stdout)).toMatchObject({ text: "Done", usage: { cost: 0.0093 } })
  expect(stderr).toMatch(/\[troupe\] done after \S+ 3,200 tokens, cost 0.0093\n/)
})

it("reads an approval from a pipe, and denies the next at the end of input", async () => {
  const { child, ended, seen } = await start("anthropic", calling("restart", "restart"))
  child.stdin.end("y\r\n")
  const { code, stderr, stdout } = await ended

  expect({ code, seen }).toEqual({ code: 0, seen: ["restarted"] })
  expect(stdout).toMatch(/^anthropic: .*restarted/)
  expect(stderr).toContain("[y/N] y\n")
  expect(stderr).toContain("[y/N] (no answer)\n")
})

it("passes on the answer to a question, and ends though its input stays open", async () => {
  const { child, ended } = await start("openai-chat", calling("choose"))
  child.stdin.write("华东\n")

  expect(await ended).toMatchObject({ code: 0, stdout: "chat: 华东\n" })
})

it("writes events as they happen, and on Ctrl-C at a prompt cancels the remote task and exits 130", async () => {
  const events = eventsFile()
  const { child, ended, seen } = await start("openai", calling("hang", "restart"), ["--events", events.path])
  await vi.waitFor(
    () => expect([...events.tags(), ...seen]).toEqual(expect.arrayContaining(["InputRequested", "began"])),
    20_000
  )
  child.kill("SIGINT")

  expect(await ended).toMatchObject({ code: 130, stdout: "" })
  await vi.waitFor(() => expect(seen).toEqual(["began", "cancelled"]))
})

it.each([
  ["openai", "openai"],
  ["anthropic", "@anthropic-ai/sdk"]
])("says how to install the SDK for %s in a project that lacks it", async (provider, sdk) => {
  const standIn = await startStandIn({ script: [] })
  onTestFinished(standIn.close)
  const project = mkdtempSync(join(tmpdir(), "project-"))
  onTestFinished(() => rmSync(project, { recursive: true }))
  cpSync(dirname(await bundle("src/cli/main.ts")), project, { recursive: true })
  mkdirSync(join(project, "node_modules"))
  for (const name of readdirSync(join(root, "node_modules")))
    if (name !== sdk.split("/")[0]) symlinkSync(join(root, "node_modules", name), join(project, "node_modules", name))
  const args = ["main.mjs", "run", "--model", `${provider}:m`, "--base-url", standIn.openaiUrl, "Go"]
  const env = { OPENAI_API_KEY: standIn.apiKey, ANTHROPIC_API_KEY: standIn.apiKey }

  await expect(promisify(execFile)(process.execPath, args, { cwd: project, env })).rejects.toMatchObject({
    code: 1,
    stdout: "",
    stderr: `troupe: This needs the package ${sdk}, which is not installed. Run: npm install ${sdk}\n`
  })
})

it.each<[Array<string>, Script, RegExp]>([
  [["--timeout", "0.2"], [hangs()], /\ntroupe: .*deadline.*raise --timeout\n$/],
  [["--token-budget", "1"], calling("shout"), /\ntroupe: The token budget is spent; raise --token-budget\n$/],
  [
    ["--cost-budget", "0.001", "--price", "input=3,output=0"],
    [{ calls: [{ name: "ops_shout", arguments: {} }], usage: { input: 1000 } }],
    /failed after .*: BudgetSpent\ntroupe: The cost budget is spent \(the run cost 0.003\); raise --cost-budget\n$/
  ],
  [[], () => ({ calls: [{ name: "ops_shout", arguments: {} }] }), /\ntroupe: The model used all its steps.*task\n$/]
])("stops at %j, and says so in one line", async (flags, script, line) => {
  const { ended } = await start("anthropic", script, flags)

  expect(await ended).toEqual({ code: 1, stdout: "", stderr: expect.stringMatching(line) })
})

it.each<[Partial<Options>, string]>([
  [{ task: " " }, "The task is empty"],
  [{ model: "gpt" }, '--model takes openai:<id>, openai-chat:<id> or anthropic:<id>, not "gpt"'],
  [{ model: "anthropic:m" }, "There is no key for anthropic:m; set ANTHROPIC_API_KEY"],
  [{ timeout: "5 days" }, '--timeout takes a time above zero, such as 30, 30s or 5m, not "5 days"'],
  [{ timeout: "0" }, "--timeout takes a time above zero"],
  [{ tokenBudget: -1 }, "--token-budget takes a number above zero"],
  [{ costBudget: "1" }, "--cost-budget needs the model's prices; add them per million tokens, as --price input=3,"],
  [{ costBudget: "$5", price: "input=1,output=1" }, '--cost-budget takes a number above zero, such as 0.50, not "$5"'],
  [{ costBudget: "0", price: "input=1,output=1" }, "--cost-budget takes a number above zero"],
  [{ price: "3,15" }, '--price cannot use "3": the names are input, output, cacheRead and cacheWrite'],
  [{ price: "input=3,out=15" }, '--price cannot use "out=15": the names are'],
  [{ price: "input=3" }, "--price needs both input and output"],
  [{ price: "input=3,output=1,input=4" }, "--price gives input twice"],
  [{ price: "input=-3,output=15" }, '--price cannot use "input=-3": a price is a number, zero or more'],
  [{ price: "input=,output=15" }, '--price cannot use "input=": a price is a number'],
  [{ price: "input=1e999,output=15" }, '--price cannot use "input=1e999": a price is a number'],
  [{ baseUrl: "localhost:8000" }, "--base-url is not an HTTP address"],
  [{ events: tmpdir() }, "it is a folder; give --events another file"]
])("explains %j before it asks the model", async (wrong, message) => {
  const standIn = await startStandIn({ script: [] })
  onTestFinished(standIn.close)
  for (const name of Object.keys(process.env)) if (/^(OPENAI|ANTHROPIC)_/.test(name)) vi.stubEnv(name, undefined)
  vi.stubEnv("OPENAI_API_KEY", standIn.apiKey)
  onTestFinished(() => void vi.unstubAllEnvs())
  const flags = { task: "Go", model: "openai:m", agents: [], headers: [], baseUrl: standIn.openaiUrl, json: false }
  const unset = { timeout: "5m", tokenBudget: undefined, costBudget: undefined, price: undefined, events: undefined }

  await expect(Effect.runPromise(run({ ...flags, ...unset, ...wrong }))).rejects.toThrow(message)
  expect(standIn.requests).toEqual([])
})
