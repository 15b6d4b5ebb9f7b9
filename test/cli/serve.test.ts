import { Effect } from "effect"
import { Agent, AgentClient } from "effect-troupe"
import { describe, expect, it } from "vitest"
import { complaint, shell } from "./shell.ts"

const { desk, file, start, troupe } = shell("test/cli/withLibrary.ts")

const greeter = `Agent.fromTools("greeter", { tools: [Tool.fromPromise("greet", { description: "Greets", execute: async () => "hello" })] })`
const config = (handler: string) =>
  `export default { agentId: "greeter", address: "a2a://localhost:1/in", skills: [defineSkill("greet", ${handler}, { inputSchema: { type: "object" } })] }`

const serve = async (source: string, ...flags: Array<string>) => {
  const launched = await start("serve", await file("my agent#1.mjs", source), ...flags)
  const address = await launched.printed(/(a2a:[^"\n]+)["\n]/)
  const greet = () =>
    Effect.runPromise(Effect.flatMap(AgentClient.connect(address), (agent) => Agent.call(agent, "greet")))
  return { ...launched, address, greet }
}

describe.concurrent("troupe serve", () => {
  it("serves a default export until Ctrl-C, even if the module keeps a timer", async () => {
    const { address, child, ended, greet } = await serve(`setInterval(() => {}, 1000); export default ${greeter}`)

    expect(await greet()).toBe("hello")
    child.kill("SIGINT")
    expect(await ended).toEqual({ code: 130, stdout: `Serving greeter at ${address}\n`, stderr: "" })
  })

  it("serves an Effect that is exported as agent, and releases what it acquired", async () => {
    const source = `export const agent = Effect.acquireRelease(Effect.succeed(${greeter}), () => Effect.log("released"))`
    const { address, child, ended, greet } = await serve(source, "--json")

    expect(await greet()).toBe("hello")
    child.kill("SIGINT")
    const { stderr, stdout } = await ended
    expect(JSON.parse(stdout)).toEqual({ agentId: "greeter", address, port: Number(new URL(address).port) })
    expect(stderr).toContain("released")
  })

  it("serves a config where the flags say, and lets a running task finish at SIGTERM", async () => {
    const handler = `() => new Promise((done) => {
      process.once("SIGTERM", () => setTimeout(done, 100, "finished"))
      console.log("working")
    })`
    const { address, child, greet, printed } = await serve(config(handler), "--port", "0", "--host", "127.0.0.1")
    const greeting = greet()
    await printed(/(working)/)
    child.kill("SIGTERM")

    expect(address).toMatch(/^a2a:\/\/127\.0\.0\.1:\d{4,}\/in$/)
    expect(await greeting).toBe("finished")
  })

  it("cancels a running task at Ctrl-C", async () => {
    const handler = `() => new Promise((done) => { console.log("working"); setTimeout(done, 8000, "finished") })`
    const { child, greet, printed } = await serve(config(handler), "--port", "0")
    const greeting = greet()
    await printed(/(working)/)
    child.kill("SIGINT")

    await expect(greeting).rejects.toThrow("cancelled")
  })

  it.each([
    ["other.mjs", "export const helper = 1", "no agent to serve (it exports helper)"],
    ["broken.mjs", 'throw new Error("no\\ndatabase")', "failed: no database"],
    ["typed.ts", "enum Kind { A }\nexport default Kind", 'NODE_OPTIONS="--import tsx"'],
    ["idle.mjs", 'export default Agent.make("lead")', 'The agent "lead" has no model'],
    ["late.mjs", `setTimeout(() => { throw new Error("late") }); await new Promise(() => {})`, "troupe: late"]
  ])("says in one line why %s cannot be served", async (name, source, line) => {
    expect(complaint(await troupe("serve", await file(name, source)))).toContain(line)
  })

  it("says that a port is taken", async () => {
    const path = await file("agent.mjs", `export default ${greeter}`)

    expect(complaint(await troupe("serve", path, "--port", String((await desk()).port)))).toContain("already in use")
  })
})
