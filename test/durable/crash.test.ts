import { dirname } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { assert, it } from "@effect/vitest"
import { Deferred, Effect, Random } from "effect"
import { Agent, type AgentEvent, AgentServer, Call } from "effect-troupe"
import { tool } from "../agent/kit.ts"
import { launch, type Launched } from "../launch.ts"
import { append, type Line, readLog } from "./crash/log.ts"
import { tree } from "./crash/tree.ts"
import { scratchFile } from "./kit.ts"

const moments = Number(process.env.CRASH_MOMENTS ?? 3)

const start = (program: string, ...args: Array<string>) => launch(`test/durable/crash/${program}.ts`, args)

const kill = async ({ child, ended }: Launched) => {
  child.kill("SIGKILL")
  const { stderr } = await ended
  assert.strictEqual(child.signalCode, "SIGKILL", stderr)
}

/** What a program that ends by itself printed after `label`. */
const outcome = async ({ ended }: Launched, label = "gave") => {
  const { code, stderr, stdout } = await ended
  assert.strictEqual(code, 0, stderr)
  return new RegExp(`^${label} (.*)$`, "m").exec(stdout)?.[1] ?? assert.fail(stdout)
}

/** The events as a reader ends up with them: deltas are joined, and those that were voided are gone. */
const asRead = (events: ReadonlyArray<AgentEvent>) => {
  const said = new Map<string, string>()
  const rest: Array<string> = []
  for (const event of events) {
    if (event._tag === "TextDelta") said.set(event.key, (said.get(event.key) ?? "") + event.text)
    else if (event._tag === "Retrying") said.delete(event.key)
    else rest.push(`${event.key} ${event._tag}`)
  }
  return [...rest, ...[...said].map(([key, text]) => `${key} ${text}`)].sort()
}

/** For each kill, the steps that had begun in that life and were not settled. */
const cutOff = (log: ReadonlyArray<Line>) => {
  const open = new Map<string, Line>()
  return log.flatMap((line) => {
    if (line.what === "settled") open.delete(line.key)
    else if (line.what !== "killed") open.set(line.key, line)
    else return [[...open.values()].filter(({ key }) => open.delete(key))]
    return []
  })
}

it(
  `a tree that is killed at ${moments} moments finishes, repeats no finished step, and loses or doubles no event`,
  { timeout: 30_000 + moments * 10_000 },
  async ({ annotate }) => {
    let lines = 0
    const expected: Array<AgentEvent> = []
    const { lead, services } = tree(() => Effect.asVoid(Effect.sync(() => lines++)))
    const unbroken = await Effect.runPromise(
      Effect.provide(Agent.run(lead, "Hi", { onEvent: (event) => expected.push(event) }), services)
    )

    const folder = dirname(scratchFile())
    const moment = Effect.all([Random.nextIntBetween(1, lines), Random.nextIntBetween(0, 8)])
    for (const [line, millis] of Effect.runSync(Random.withSeed(Effect.replicateEffect(moment, moments), "crash"))) {
      const worker = await start("worker", folder)
      await worker.printed(new RegExp(`(line ${line}\\.)`))
      if (millis > 0) await sleep(millis)
      await kill(worker)
      append(folder, { what: "killed", run: "", key: "", name: "" })
    }
    const runs: Array<{ runId: string; result: Agent.RunResult; events: Array<AgentEvent> }> = JSON.parse(
      await outcome(await start("worker", folder, "finish"), "runs")
    )

    const log = readLog(folder)
    assert.sameMembers(
      runs.map(({ runId }) => runId),
      [...new Set(log.flatMap(({ run }) => run || []))]
    )
    let unknowns = 0
    for (const { events, result, runId } of runs) {
      assert.deepStrictEqual([result.text, result.usage], [unbroken.text, unbroken.usage])

      const [settled, paid] = [new Set<string>(), new Set<string>()]
      for (const { key, name, what } of log.filter(({ run }) => run === runId)) {
        if (what === "settled") settled.add(key)
        if (what !== "began") continue
        assert.isFalse(settled.has(key), `${runId} repeated the finished step ${key}`)
        assert.isFalse(paid.has(key), `${runId} paid twice at ${key}`)
        if (name === "pay") paid.add(key)
      }

      // Only a payment that was cut off may fail, and it reports no more progress than it had made.
      const failed = events.filter((event) => event._tag === "ToolFinished").filter(({ error }) => error)
      const [read, whole] = [asRead(events), asRead(expected)]
      for (const { error, key, name } of failed) {
        assert.deepStrictEqual([name, error, settled.has(key)], ["pay", "OutcomeUnknown", false])
        const progress = `${key} Progress`
        const made = read.filter((event) => event === progress).length
        whole.splice(whole.indexOf(progress), Math.max(0, 2 - made))
      }
      assert.deepStrictEqual(read, whole, runId)
      unknowns += failed.length
    }

    // A later life logs again for a run only if it had to take that run up.
    const midRun = log.filter(
      ({ what }, at) => what === "killed" && log.slice(at).some(({ run }) => run === log[at - 1]?.run)
    ).length
    const cuts = cutOff(log)
    const midStep = cuts.filter((steps) => steps.length > 0).length
    const hits = ["model", "look", "pay"].map(
      (name) => `${name} ${cuts.filter((steps) => steps.some((step) => step.name === name)).length}`
    )
    await annotate(
      `Of ${moments} kills in ${runs.length} runs, ${midRun} came mid-run and ${midStep} mid-step (${hits.join(", ")}); ${unknowns} outcomes were unknown`
    )
    assert.isAbove(midRun, moments / 2)
    // A few kills may all fall between steps, but not many.
    assert.isAtLeast(midStep, Math.floor(moments / 4))
  }
)

const effects = (folder: string) => readLog(folder).map(({ name, what }) => `${name} ${what}`)
const [mailed, refunded] = [
  ["mail began", "mail acted"],
  ["refund began", "refund acted"]
]

it.each([
  ["Agent.resume", "suspend", "resume"],
  ["Durable.answer", "start", "answer"]
])("a new process approves a sub-agent's call by %s, and its sibling is not cancelled", async (_, first, second) => {
  const folder = dirname(scratchFile())
  const id = await outcome(await start("approval", folder, first))
  assert.notInclude(effects(folder), "refund began")

  assert.strictEqual(await outcome(await start("approval", folder, second, id)), "refund done | mail done")
  assert.sameMembers(effects(folder), [...mailed, ...refunded])
})

it("a second process is refused the file, until the first is killed", async () => {
  const folder = dirname(scratchFile())
  const holder = await start("approval", folder, "hold")
  const id = await holder.printed(/holding (.*)\n/)
  const { code, stderr } = await (await start("approval", folder, "answer", id)).ended
  assert.strictEqual(code, 1)
  assert.include(stderr, "is in use by another runner")
  assert.deepStrictEqual(effects(folder), mailed)

  await kill(holder)
  assert.match(await outcome(await start("approval", folder, "answer", id)), /^refund done/)
  assert.deepStrictEqual(effects(folder), [...mailed, ...refunded])
})

it.live.each([
  ["as it starts, and ends while its caller is down", 0],
  ["later, and is still at work when its caller is back", 200]
] as const)("a remote task runs once if its caller is killed %s", ([, millis]) =>
  Effect.gen(function* () {
    let starts = 0
    const [started, finish] = [Deferred.makeUnsafe<void>(), Deferred.makeUnsafe<string>()]
    const work = Effect.suspend(
      () => (starts++, Effect.andThen(Deferred.succeed(started, undefined), Deferred.await(finish)))
    )
    const server = yield* AgentServer.make(Agent.fromTools("far", { tools: [tool("work", work)] }))
    const folder = dirname(scratchFile())
    const caller = Effect.promise(() => start("caller", folder, server.address))

    const first = yield* caller
    yield* Deferred.await(started)
    if (millis > 0) yield* Effect.sleep(millis)
    yield* Effect.promise(() => kill(first))
    if (millis === 0) yield* Deferred.succeed(finish, "built")

    const second = yield* caller
    yield* Effect.promise(() => second.printed(/(runner up)/))
    yield* Effect.delay(Deferred.succeed(finish, "built"), millis * 2)
    assert.deepStrictEqual([yield* Effect.promise(() => outcome(second)), starts], ["built", 1])
  })
)

it.live("a remote task's progress from before, during and after its caller's crash is each recorded once", () =>
  Effect.gen(function* () {
    const [down, back] = [Deferred.makeUnsafe<void>(), Deferred.makeUnsafe<void>()]
    const work = Effect.all([
      Call.progress("before"),
      Effect.andThen(Deferred.await(down), Call.progress("during 1")),
      Call.progress("during 2"),
      Effect.andThen(Deferred.await(back), Call.progress("after"))
    ])
    const server = yield* AgentServer.make(Agent.fromTools("far", { tools: [tool("work", work)] }))
    const folder = dirname(scratchFile())
    const callerUntil = (pattern: RegExp) =>
      Effect.tap(
        Effect.promise(() => start("caller", folder, server.address)),
        ({ printed }) => Effect.promise(() => printed(pattern))
      )

    const first = yield* callerUntil(/(progress before)/)
    yield* Effect.promise(() => kill(first))
    yield* Deferred.succeed(down, undefined)
    const second = yield* callerUntil(/(progress during 2)/)
    yield* Deferred.succeed(back, undefined)

    const { stdout } = yield* Effect.promise(() => second.ended)
    assert.deepStrictEqual(stdout.match(/(?<=^progress ).*/gm), ["before", "during 1", "during 2", "after"])
  })
)
