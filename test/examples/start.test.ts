import { readFileSync } from "node:fs"
import { expect, it, onTestFinished } from "vitest"
import { root } from "../bundle.ts"
import { launch, launchWithTsx } from "../launch.ts"
import { hangs, type Script, startStandIn } from "../stand-ins/index.ts"
import { answer } from "./answer.ts"
import { runExample } from "./inProcess.ts"

const agentPid = /in process (\d+)\n/

const expectAgentGone = (stdout: string) =>
  expect(() => process.kill(Number(agentPid.exec(stdout)?.[1]), 0)).toThrow("ESRCH")

const prepare = async (provider: string, script: Script, key?: string) => {
  const standIn = await startStandIn({ script })
  onTestFinished(standIn.close)
  const apiKey = key ?? standIn.apiKey
  const env =
    provider === "openai"
      ? { OPENAI_BASE_URL: standIn.openaiUrl, OPENAI_API_KEY: apiKey }
      : { ANTHROPIC_BASE_URL: standIn.anthropicUrl, ANTHROPIC_API_KEY: apiKey }
  return { standIn, env, args: ["--model", `${provider}:some:model`] }
}

const startWith = async (...options: Parameters<typeof prepare>) => {
  const { args, env, standIn } = await prepare(...options)
  return { standIn, ...(await launch("examples/start.ts", args, env)) }
}

const runWith = async (...options: Parameters<typeof prepare>) => (await startWith(...options)).ended

it("has a scripted model read package.json through an agent in another process, and leaves nothing running", async () => {
  const { child, ended } = launchWithTsx("examples/start.ts")
  const { code, stderr, stdout } = await ended

  expect({ code, stderr }).toEqual({ code: 0, stderr: "" })
  expect(stdout).toContain("a scripted stand-in, not a live model")
  expect(stdout).toContain(`  [File Agent] Reading package.json\n${answer}\n`)
  expect(stdout).not.toContain(`in process ${child.pid}\n`)
  expectAgentGone(stdout)
})

it.each([
  ["openai", "responses"],
  ["anthropic", "anthropic"]
])("--model %s:<id> offers that provider read-only skills, and shows its answer as text", async (provider, api) => {
  const turns: Array<object> = []
  const ended = runWith(provider, ({ api, model, results, tools }) => {
    turns.push({ api, model, tools: tools.map(({ name }) => name), results: results.map(({ text }) => text) })
    if (results.length > 0) return { text: "Read it.\u001b[2J" }
    return { calls: [{ name: "file-agent_readFile", arguments: { path: "package.json" } }] }
  })
  const { code, stderr, stdout } = await ended

  expect({ code, stderr }).toEqual({ code: 0, stderr: "" })
  const offered = { api, model: "some:model", tools: ["file-agent_readFile", "file-agent_listFiles"] }
  expect(turns).toEqual([
    { ...offered, results: [] },
    { ...offered, results: [readFileSync(`${root}/package.json`, "utf8")] }
  ])
  expect(stdout).toContain("Answer: Read it.\\x1b[2J\n")
  expect(stdout).not.toContain("stand-in")
})

it("reports a provider's refusal in one line, and stops the agent", async () => {
  const { code, stderr, stdout } = await runWith("openai", [], "wrong-key")

  expect({ code, stderr }).toEqual({ code: 1, stderr: "Error: 401 Incorrect API key provided.\n" })
  expectAgentGone(stdout)
})

it("stops quietly on Ctrl-C, and stops the agent", async () => {
  const { child, ended, standIn } = await startWith("openai", [hangs()])
  await standIn.received()
  child.kill("SIGINT")
  const { code, stderr, stdout } = await ended

  expect({ code, stderr }).toEqual({ code: 130, stderr: "" })
  expectAgentGone(stdout)
})

it("leaves no agent behind even when it is killed outright", async () => {
  const { child, ended, printed, standIn } = await startWith("openai", [hangs()])
  const port = await printed(/127\.0\.0\.1:(\d+),/)
  await standIn.received()
  child.kill("SIGKILL")
  await ended

  await expect(fetch(`http://127.0.0.1:${port}`)).rejects.toMatchObject({ cause: { code: "ECONNREFUSED" } })
})

it.each([
  [["--modle", "x"], 'cannot read "--modle x"; the one option is --model openai:<id> or anthropic:<id>'],
  [["--model", "gpt"], '--model takes openai:<id> or anthropic:<id>, not "gpt"'],
  [["--model", "openai:x"], "set OPENAI_API_KEY to use openai:x, or leave --model out to run offline"]
])("explains %j in one line, before it starts anything", async (args, message) => {
  expect(await runExample("start", args)).toEqual({
    code: 1,
    stdout: "",
    stderr: `Error: ${message}\n`
  })
})
