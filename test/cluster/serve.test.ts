import { expect, it } from "vitest"
import { asking, rpc } from "../cli/served.ts"
import { complaint, shell } from "../cli/shell.ts"
import { newDatabase } from "./kit.ts"

const { file, start, troupe } = shell("test/cli/withLibrary.ts")

it("runs replicas of troupe serve from --db alone, and one answers the task of another that has stopped", async () => {
  const [db, module] = [await newDatabase(), await file("agent.mjs", asking)]
  const replica = async () => {
    const launched = await start("serve", module, "--db", db)
    return { ...launched, url: `http://${await launched.printed(/a2a:\/\/(.+)\n/)}` }
  }
  const [first, second] = await Promise.all([replica(), replica()])
  const { task } = await rpc(first.url, "SendMessage", {
    message: { messageId: "1", role: "ROLE_USER", parts: [{ text: "Book" }] }
  })
  first.child.kill("SIGTERM")
  expect((await first.ended).code).toBe(143)
  const message = { messageId: "2", taskId: task.id, role: "ROLE_USER", parts: [{ text: "12" }] }

  expect((await rpc(second.url, "SendMessage", { message })).task.artifacts).toMatchObject([
    { parts: [{ text: "Booked 12" }] }
  ])
  second.child.kill("SIGTERM")
  await second.ended
})

it("says that troupe serve's database refuses its password, and does not show it", async () => {
  const url = new URL(await newDatabase())
  url.password = "hunter2"
  const line = complaint(await troupe("serve", await file("agent.mjs", asking), "--db", url.href))

  expect(line).toContain("password authentication failed")
  expect(line).not.toContain("hunter2")
})
