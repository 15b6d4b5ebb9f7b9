import { setTimeout as sleep } from "node:timers/promises"
import { Deferred, Effect } from "effect"
import { Durable } from "effect-troupe/durable"
import { expect, it } from "vitest"
import { firstRequest } from "../durable/kit.ts"
import { everyStep, runnerOn } from "./inProcess.ts"
import { cable, eventually, newDatabase, query } from "./kit.ts"

it("refuses to start without its database", async () => {
  const { cut, url } = await cable(await newDatabase())
  cut()

  await expect(runnerOn(url)).rejects.toMatchObject({ reason: { _tag: "Unavailable" } })
})

it("begins no step while the database is away, and goes on when it returns", async () => {
  const { cut, mend, url } = await cable(await newDatabase())
  const gate = Deferred.makeUnsafe<void>()
  const runner = await runnerOn(url, { first: Deferred.await(gate) })
  const result = runner.run("run")
  await eventually(() => expect(runner.steps).toContain("first"))

  cut()
  Deferred.doneUnsafe(gate, Effect.void)
  await expect(runner.start("other")).rejects.toMatchObject({ reason: { _tag: "Unavailable" } })
  await sleep(3000)
  expect(runner.steps).toEqual(["model", "first"])

  mend()
  expect(await result).toMatchObject({ text: "done" })
  expect(runner.steps).toEqual(everyStep)
})

it("takes a run from a runner that alone has lost the database, and which does no harm when it is back", async () => {
  const direct = await newDatabase()
  const { cut, mend, url } = await cable(direct)
  const gate = Deferred.makeUnsafe<void>()
  const lost = await runnerOn(url, { first: Deferred.await(gate), asks: "second" })
  await lost.start("run")
  await eventually(() => expect(lost.steps).toContain("first"))

  cut()
  const heir = await runnerOn(direct, { asks: "second" })
  const id = await heir.ask(firstRequest("run"))
  mend()
  Deferred.doneUnsafe(gate, Effect.void)
  await lost.ask(Effect.eventually(Durable.answer("run", id, true)))

  const { messages, text } = await heir.run("run")
  expect(text).toBe("done")
  expect(JSON.stringify(messages)).toMatch(/unknown/i)
  expect([...lost.steps, ...heir.steps].toSorted()).toEqual(everyStep.toSorted())
})

it("goes on with a run whose wake-up was read and dropped by a runner that had lost it", async () => {
  const url = await newDatabase()
  const runner = await runnerOn(url, { asks: "second" })
  await runner.start("run")
  const id = await runner.ask(firstRequest("run"))
  const unread = "select tag from troupe_engine_messages where not processed"
  await eventually(async () => expect(await query(url, unread)).toEqual([]))

  const claim = "begin new.last_read := now(); return new; end"
  await query(url, `create function claim() returns trigger language plpgsql as '${claim}'`)
  await query(
    url,
    "create trigger claim before insert on troupe_engine_messages for each row when (new.tag = 'deferred') execute function claim()"
  )
  await runner.ask(Durable.answer("run", id, true))
  await sleep(1500)
  expect(await query(url, unread)).toEqual([{ tag: "deferred" }])

  expect(await runner.run("run")).toMatchObject({ text: "done" })
  expect(runner.steps).toEqual(everyStep)
})
