import { expect, it } from "vitest"
import { scratchFile } from "../durable/kit.ts"
import { launch } from "../launch.ts"
import { receiver } from "./receiver.ts"
import { message, paramsOf, peer, textOf } from "./serverPeer.ts"

const start = async (filename: string, life: string) => {
  const { child, ended, printed } = await launch("test/a2a/processes/durableServer.ts", [filename, life])
  const port = await printed(/port (\d+)/)
  return { ...peer(`http://127.0.0.1:${port}`), printed, kill: () => (child.kill("SIGKILL"), ended) }
}

it("keeps tasks and their notifications through kill -9, and repeats only work that is safe", async () => {
  const filename = scratchFile()
  // The first post is still under way at the kill.
  const hook = await receiver((response, count) => count > 1 && response.end())
  const first = await start(filename, "first")
  const [safe, unsafe] = [message({}, { metadata: { skill: "safe" } }), message({}, { metadata: { skill: "unsafe" } })]
  const configuration = { returnImmediately: true, taskPushNotificationConfig: { url: hook.url } }
  const { task } = (await first.rpc("SendMessage", { message: safe, configuration })).result
  await first.begin(unsafe)
  await Promise.all([first.printed(/(began safe)/), first.printed(/(began unsafe)/), hook.heard("WORKING")])
  await first.kill()

  const second = await start(filename, "second")
  const again = await second.send(safe)
  expect([again.id, textOf(again)]).toEqual([task?.id, "done in the second"])
  expect(paramsOf(await second.send(unsafe)).error).toEqual({ _tag: "OutcomeUnknown" })
  await hook.heard("WORKING", "WORKING", "COMPLETED")
  expect((await second.kill()).stdout).not.toContain("began unsafe")
})
