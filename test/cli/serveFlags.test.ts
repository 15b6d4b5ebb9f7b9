import { once } from "node:events"
import { readdir } from "node:fs/promises"
import { connect } from "node:net"
import { dirname, join } from "node:path"
import { createAgentClient } from "effect-troupe"
import { describe, expect, it, vi } from "vitest"
import { sdkServer } from "../a2a/sdkServer.ts"
import { collect } from "../promise/serve.ts"
import { asking, rpc } from "./served.ts"
import { complaint, control, escapes, shell } from "./shell.ts"

const { desk, file, start, troupe } = shell("test/cli/withLibrary.ts")

const serve = async (module: string, ...flags: Array<string>) => {
  const launched = await start("serve", module, ...flags)
  const port = await launched.printed(/a2a:\/\/127\.0\.0\.1:(\d+)["\n]/)
  return { ...launched, port: Number(port), url: `http://127.0.0.1:${port}` }
}

describe.concurrent("troupe serve", () => {
  it("gives --public-url on its card", async () => {
    const { url } = await serve(await file("agent.mjs", asking), "--public-url", "https://agents.example.com/desk")
    const card = await createAgentClient({ address: url }).getAgentCard()

    expect(card.protocol?.url).toBe("https://agents.example.com/desk")
  })

  it("cancels a task that outlasts --drain-timeout", async () => {
    const handler = `() => new Promise((done) => { console.log("working"); setTimeout(done, 8000, "finished") })`
    const module = await file(
      "slow.mjs",
      `export default { agentId: "slow", skills: [defineSkill("work", ${handler})] }`
    )
    const { child, printed, url } = await serve(module, "--drain-timeout", "100ms")
    const messages = await createAgentClient({ address: url }).call("work")
    await printed(/(working)/)
    child.kill("SIGTERM")

    await expect(collect(messages)).rejects.toThrow("cancelled")
  })

  it.each([[[]], [["--json"]]])(
    "logs a line for each request, with no credential and nothing for a terminal to obey %j",
    async (flags) => {
      const { child, ended, port, printed, url } = await serve(
        await file("agent.mjs", asking),
        "--log-requests",
        ...flags
      )
      await rpc(`${url}/?key=hunter2`, "GetTask", { id: "hunter2" }, { authorization: "Bearer hunter2" })
      await printed(/(GetTask)/)
      // Node refuses a target with a bare control character before any handler sees it.
      await once(connect(port, "127.0.0.1").resume().end("GET /\u001b[2J HTTP/1.1\r\n\r\n"), "close")
      const request =
        "GET http://ann:hunter2@localhost/a%1b[2J HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n"
      connect(port, "127.0.0.1").resume().write(request)
      await printed(/(2J)/)
      child.kill("SIGINT")
      const { stdout } = await ended
      const lines = stdout.trim().split("\n").slice(1)

      expect(stdout).not.toMatch(control)
      expect(stdout).not.toContain("hunter2")
      expect(flags.length > 0 ? lines.map((line) => JSON.parse(line)) : lines).toMatchObject(
        flags.length > 0
          ? [
              { method: "POST", path: "/", status: 200, operation: "GetTask", error: "TaskNotFound" },
              { method: "GET", path: "/a%1b[2J", status: 404 }
            ]
          : [
              expect.stringMatching(/^\S+Z 127\.0\.0\.1 POST \/ 200 \d+ms GetTask TaskNotFound$/),
              expect.stringContaining("GET /a%1b[2J 404")
            ]
      )
    }
  )

  it("keeps a waiting task in --db through a kill -9", async () => {
    const module = await file("agent.mjs", asking)
    const db = join(dirname(module), "tasks.db")
    const first = await serve(module, "--db", db)
    const { task } = await rpc(first.url, "SendMessage", {
      message: { messageId: "1", role: "ROLE_USER", parts: [{ text: "Book" }] }
    })
    first.child.kill("SIGKILL")
    await first.ended
    const { url } = await serve(module, "--db", db)
    const message = { messageId: "2", taskId: task.id, role: "ROLE_USER", parts: [{ text: "12" }] }

    expect(task.status.state).toBe("TASK_STATE_INPUT_REQUIRED")
    expect((await rpc(url, "SendMessage", { message })).task.artifacts).toMatchObject([
      { parts: [{ text: "Booked 12" }] }
    ])
  })

  it.each([
    [["--db", "{}/missing/tasks.db"], "there is no folder"],
    [["--db", "{}"], "it is a folder"],
    [["--db", "{}/agent.mjs"], "it is not a SQLite database"],
    [["--db", "mysql://ann:hunter2@localhost/agents"], "neither a path nor a PostgreSQL URL"],
    [["--db", "{}/tasks.db", "--runner-port", "7000"], "are for replicas"],
    [["--db", "postgres://ann:hunter2@localhost/agents", "--runner-host", "0.0.0.0"], "--runner-host must be"],
    [["--db", "{}/tasks.db", "--public-url", "https://ann:hunter2@example.com"], "--public-url must be"],
    [["--db", "{}/tasks.db", "--drain-timeout", "soon"], "--drain-timeout takes a time"]
  ])("refuses %j, creates nothing and shows no password", async (flags, why) => {
    const module = await file("agent.mjs", asking)
    const line = complaint(await troupe("serve", module, ...flags.map((flag) => flag.replace("{}", dirname(module)))))

    expect(line).toContain(why)
    expect(line).not.toContain("hunter2")
    expect(await readdir(dirname(module))).toEqual(["agent.mjs"])
  })
})

it("troupe call warns at Ctrl-C of a cancel that was not acknowledged, in words that no terminal obeys", async () => {
  const server = await sdkServer(({ cancelled, status }) => (status("WORKING"), cancelled))
  const { child, ended } = await start("call", server.address, "chat", '{"message":"go"}')
  await vi.waitUntil(() => server.turns.length > 0, { timeout: 20_000 })
  server.gateway.answer = (_, response) =>
    response.end(JSON.stringify({ error: { code: -32001, message: `No task${escapes}` } }))
  child.kill("SIGINT")
  const { code, stderr } = await ended

  expect([code, stderr]).toEqual([130, expect.stringMatching(/cancel was not acknowledged.*No task/)])
  expect(stderr).not.toMatch(control)
})

describe.concurrent("with --json, a failure is JSON too", () => {
  it.each([
    ["Usage", async () => ["serve", "--nope"]],
    ["Usage", async () => ["frobnicate"]],
    ["CannotRun", async () => ["serve", "missing.mjs"]],
    ["Unauthorized", async () => ["call", (await desk({ token: "t" })).address, "wait"]],
    ["Failed", async () => ["call", (await desk()).address, "fail"]],
    [
      "Failed",
      async () => [
        "serve",
        await file("late.mjs", `setTimeout(() => { throw new Error("late") }); await new Promise(() => {})`)
      ]
    ]
  ])("%s (%#)", async (reason, args) => {
    const { code, stderr, stdout } = await troupe(...(await args()), "--json")

    expect([code, JSON.parse(stdout)]).toEqual([1, { error: { reason, message: expect.stringMatching(/\w/) } }])
    expect(stdout + stderr).not.toMatch(control)
  })
})
