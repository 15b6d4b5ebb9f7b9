import { Clock, Effect } from "effect"
import { AgentCard } from "effect-troupe"
import { expect, it } from "vitest"
import { resolveLimits } from "../../src/a2a/server/limits.ts"
import { LiveTask } from "../../src/a2a/server/liveTask.ts"
import { toWireTask } from "../../src/a2a/server/taskStore.ts"
import { noUsage } from "../../src/message/usage.ts"
import { eventsOf, message, paramsOf, serve, skill, textOf } from "./serverPeer.ts"

it("gives the whole task from a copy of its record that went through JSON", () => {
  const task = new LiveTask(
    { contextId: "c", principal: "ann", isDurable: false, isRaw: true, callerMayReconnect: false },
    {
      card: AgentCard.make({ agentId: "a" }),
      limits: resolveLimits(),
      clock: Effect.runSync(Clock.Clock),
      load: { waitingTasks: 0, bufferedBytes: 0 }
    }
  )
  task.addMessage({ messageId: "m", role: "ROLE_USER", parts: [{ text: "hi" }] })
  task.addArtifact({ artifactId: "first", parts: [{ text: "draft" }] }, {})
  task.addArtifact({ artifactId: "second", parts: [{ text: "a" }] }, {})
  task.addArtifact({ artifactId: "second", parts: [{ text: "b" }] }, { append: true })
  task.addArtifact({ artifactId: "first", parts: [{ text: "final" }] }, {})
  task.meter.record({ ...noUsage, inputTokens: 7 })
  task.complete([], "done")

  const copy = toWireTask(JSON.parse(JSON.stringify(task.record)))

  expect(copy).toEqual(task.snapshot())
  expect(copy).toMatchObject({
    status: { state: "TASK_STATE_COMPLETED" },
    history: [{ parts: [{ text: "hi" }] }],
    artifacts: [
      { artifactId: "first", parts: [{ text: "final" }] },
      { artifactId: "second", parts: [{ text: "a" }, { text: "b" }] }
    ]
  })
  expect(paramsOf(copy).usage?.inputTokens).toBe(7)
})

it("answers every operation on a finished task, and does not run a repeat of its message", async () => {
  let runs = 0
  const { post, rpc, send } = await serve(skill(Effect.sync(() => `run ${++runs}`)))
  const sent = message({})
  const task = await send(sent)
  const { id } = task

  expect(textOf(task)).toBe("run 1")
  expect(await send(sent)).toEqual(task)
  expect(await eventsOf(await post("SendStreamingMessage", { message: sent }))).toEqual([{ task }])
  expect((await rpc("GetTask", { id })).result).toEqual(task)
  expect((await rpc("ListTasks", {})).result).toMatchObject({ tasks: [{ id, status: task.status }] })
  expect((await rpc("CancelTask", { id })).error?.message).toContain("already ended")
  expect((await rpc("SubscribeToTask", { id })).error?.message).toContain("read it with GetTask")
  expect((await rpc("SendMessage", { message: message("more", { taskId: id }) })).error?.message).toContain("has ended")
  expect(runs).toBe(1)
})
