// Nothing polls a SQLite file for its runner, so a change that is stored and not announced would never be seen.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Exit, Fiber, Stream, Tracer } from "effect"
import { Durable, type Thread } from "effect-troupe/durable"
import { scratchFile } from "../durable/kit.ts"
import { clerk, idle, until, waiting } from "./kit.ts"

/** Runs `command`, and interrupts it at the end of its first commit for which `isStored` holds. */
const interrupted = <R>(command: Effect.Effect<unknown, unknown, R>, isStored: (queries: string) => boolean) =>
  Effect.gen(function* () {
    let queries = ""
    let caller: Fiber.Fiber<unknown, unknown> | undefined
    let isInTransaction = false
    class Span extends Tracer.NativeSpan {
      override end(...args: Parameters<Tracer.NativeSpan["end"]>) {
        super.end(...args)
        queries += String(this.attributes.get("db.query.text"))
        if (/^(BEGIN|COMMIT)/.test(this.name)) isInTransaction = this.name.startsWith("BEGIN")
        if (!isInTransaction && isStored(queries)) caller?.interruptUnsafe()
      }
    }
    caller = yield* Effect.forkChild(Effect.withTracer(command, Tracer.make({ span: (options) => new Span(options) })))
    expect(Exit.hasInterrupts(yield* Fiber.await(caller))).toBe(true)
  })

const withClerk = <E>(body: (given: ReturnType<typeof clerk>) => Effect.Effect<unknown, E, Durable.Durable>) => {
  const given = clerk()
  const runner = Durable.layerSqlite({ filename: scratchFile(), agents: [given.agent], drainTimeout: 0 })
  return Effect.provide(body(given), runner)
}

type Command = (thread: Thread.Thread, runId: string) => Effect.Effect<unknown, unknown, Durable.Durable>

const cancels: Record<string, Command> = {
  "an interrupting message": (thread) => thread.send("b", { whenBusy: "interrupt" }),
  "an edit": (thread, runId) => thread.send("b", { replace: runId }),
  "a stop": (thread) => thread.stop,
  "a cancel": (_, runId) => Durable.cancel(runId)
}

describe("a caller that is interrupted just after its commit", () => {
  for (const [name, command] of Object.entries(cancels)) {
    it.live(`still ends the turn at work with ${name}`, () =>
      withClerk(
        Effect.fnUntraced(function* ({ holding, thread }) {
          const runId = yield* Effect.tap(thread.send("call hold"), holding)
          yield* interrupted(command(thread, runId), (queries) => queries.includes("set cancelling = 1"))
          yield* idle(thread)
          expect((yield* Durable.status(runId)).status).toBe("cancelled")
        })
      )
    )
  }

  it.live("still has its approval acted on, while another call is at work", () =>
    withClerk(
      Effect.fnUntraced(function* ({ done, holding, thread }) {
        yield* Effect.andThen(thread.send("call hold refund"), holding)
        const { pending } = yield* waiting(thread)
        yield* interrupted(thread.answer(pending[0]!.id, true), (queries) => queries.includes("set answer"))
        yield* until(thread, () => done.length > 0)
        expect(done).toEqual(["refunded"])
      })
    )
  )

  it.live("still ends the streams of a thread that it has deleted", () =>
    withClerk(
      Effect.fnUntraced(function* ({ thread }) {
        const seen: Array<string> = []
        const following = yield* Effect.forkChild(
          Stream.runForEach(thread.events({ follow: true }), ({ _tag }) => Effect.sync(() => seen.push(_tag)))
        )
        yield* Effect.andThen(
          thread.run("a"),
          until(thread, () => seen.includes("AgentFinished"))
        )
        yield* interrupted(thread.delete, (queries) => /delete from "troupe_threads"/.test(queries))
        yield* Fiber.join(following)
      })
    )
  )
})
