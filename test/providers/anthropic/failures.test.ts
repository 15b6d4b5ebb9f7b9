import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import Anthropic from "@anthropic-ai/sdk"
import { expect, it } from "@effect/vitest"
import { Clock, Duration, Effect, Fiber, Latch, Stream } from "effect"
import { Agent } from "effect-troupe"
import { AnthropicModel } from "effect-troupe/anthropic"
import { TestClock } from "effect/testing"
import { launch } from "../../launch.ts"
import { anthropicClient } from "../../stand-ins/clients.ts"
import { anthropicError } from "../../stand-ins/failures.ts"
import * as StandIn from "../../stand-ins/index.ts"
import { call, claude, recorder } from "./kit.ts"

/** Notes each wait of a minute or less, and does not wait. Longer ones are limits, which never pass. */
const withoutWaiting = <A, E, R>(effect: Effect.Effect<A, E, R>, waits: Array<number> = []) =>
  Effect.clockWith((clock) => {
    const sleep = (duration: Duration.Duration) =>
      Duration.toMillis(duration) > 60_000
        ? Effect.never
        : Effect.sync(() => void waits.push(Duration.toMillis(duration)))
    const hasty: Clock.Clock = Object.assign(Object.create(clock), { sleep })
    return Effect.provideService(effect, Clock.Clock, hasty)
  })

const partial = { text: "Half", ...call("look") }

const spendLimit = (error_code: string) =>
  StandIn.httpError(429, { error: { type: "rate_limit_error", message: "No more.", details: { error_code } } })

const inStream = (type: string) => StandIn.raw({ chunks: [anthropicError(type, "No.")] })

it.live.each([
  { what: "a tier's limit", reply: spendLimit("enforced_spend_limit_reached"), reason: "QuotaExhausted", attempts: 1 },
  {
    what: "a spent contract",
    reply: spendLimit("contract_spend_limit_reached"),
    reason: "QuotaExhausted",
    attempts: 1
  },
  { what: "a ramp limit", reply: spendLimit("ramp_limit_exceeded"), reason: "RateLimited", attempts: 2 },
  ...Object.entries({
    invalid_request_error: ["InvalidRequest", 1],
    not_found_error: ["InvalidRequest", 1],
    authentication_error: ["Unauthenticated", 1],
    permission_error: ["Unauthenticated", 1],
    billing_error: ["QuotaExhausted", 1],
    rate_limit_error: ["RateLimited", 2],
    timeout_error: ["Unavailable", 2],
    conflict_error: ["Unavailable", 2],
    api_error: ["Unavailable", 2]
  }).map(([type, [reason, attempts]]) => ({ what: `${type} in a stream`, reply: inStream(type), reason, attempts })),
  { what: "a 429", reply: StandIn.rateLimited(), reason: "RateLimited", attempts: 2 },
  { what: "a 529", reply: StandIn.overloaded(), reason: "Overloaded", attempts: 2 },
  { what: "a 500", reply: StandIn.serverError(), reason: "Unavailable", attempts: 2 },
  { what: "an overload in a 200 stream", reply: StandIn.errorInStream(partial), reason: "Overloaded", attempts: 2 },
  { what: "a stream that ends early", reply: StandIn.endsEarly(partial), reason: "Incomplete", attempts: 2 },
  { what: "a dropped connection", reply: StandIn.dropsConnection(partial), reason: "Incomplete", attempts: 2 },
  {
    what: "schema_enforcement_failed",
    reply: { ...partial, stop: "schema_enforcement_failed" },
    reason: "Incomplete",
    attempts: 2
  },
  {
    what: "a turn that pauses for ever",
    reply: { ...partial, stop: "pause_turn" },
    reason: "Incomplete",
    attempts: 18
  },
  {
    what: "a 429 that asks for an hour",
    reply: StandIn.rateLimited({ retryAfter: 3600 }),
    reason: "RateLimited",
    attempts: 1
  },
  { what: "an exhausted quota", reply: StandIn.insufficientQuota(), reason: "QuotaExhausted", attempts: 1 },
  { what: "a context overflow", reply: StandIn.contextOverflow(), reason: "ContextOverflow", attempts: 1 }
])("$what is $reason after $attempts requests, and no call runs", ({ attempts, reason, reply }) =>
  Effect.gen(function* () {
    const { api } = yield* claude(() => reply)
    const client = anthropicClient(api).withOptions({ maxRetries: 5 })
    const model = AnthropicModel.make({ model: "claude-opus-5-5", client, maxRetries: 1 })
    const { inputs, tool } = recorder()
    const error = yield* Effect.flip(withoutWaiting(Agent.run(Agent.make("a", { model, tools: [tool] }), "Go")))
    expect(error).toMatchObject({ reason: { model: "claude-opus-5-5", reason: { _tag: reason } } })
    expect([api.requests.length, inputs]).toEqual([attempts, []])
  })
)

it("a bad key is Unauthenticated, and is not retried", async () => {
  await using api = await StandIn.startStandIn({ script: [] })
  const client = new Anthropic({ baseURL: api.anthropicUrl, apiKey: "wrong", authToken: null })
  const run = Agent.run(Agent.make("a", { model: AnthropicModel.make({ model: "m", client }) }), "Go")
  expect(await Effect.runPromise(Effect.flip(run))).toMatchObject({ reason: { reason: { _tag: "Unauthenticated" } } })
  expect(api.requests).toHaveLength(1)
})

it.live("a retry waits as the server asks, and voids what was streamed", () =>
  Effect.gen(function* () {
    const { model } = yield* claude([
      StandIn.rateLimited({ retryAfter: 7 }),
      StandIn.errorInStream({ text: "No" }),
      { text: "Yes" }
    ])
    const waits: Array<number> = []
    const events = yield* withoutWaiting(Stream.runCollect(Agent.stream(Agent.make("a", { model }), "Go")), waits)
    const shown = events.map((event) =>
      event._tag === "TextDelta" ? event.text : event._tag === "Retrying" ? "|" : ""
    )
    expect([shown.join(""), waits[0]]).toEqual(["|No|Yes", 7000])
  })
)

it.effect("a stream that stalls is Stalled, is hung up on and may be retried", () =>
  Effect.gen(function* () {
    const { api, model } = yield* claude([StandIn.stalls({ text: "Half" })], {
      idleTimeout: "10 seconds",
      maxRetries: 0
    })
    const heard = Latch.makeUnsafe()
    const events = Agent.stream(Agent.make("a", { model }), "Go")
    const run = yield* Effect.forkChild(
      Effect.flip(Stream.runForEach(events, ({ _tag }) => (_tag === "TextDelta" ? heard.open : Effect.void)))
    )
    yield* heard.await
    yield* Effect.forkChild(Effect.forever(TestClock.adjust("10 seconds")))
    expect(yield* Fiber.join(run)).toMatchObject({ reason: { reason: { _tag: "Stalled", isRetryable: true } } })
    expect(yield* Effect.promise(async () => (await api.received()).hungUp)).toBe(true)
  })
)

it.live.each([StandIn.hangs(), StandIn.stalls({ text: "Half" })])("an interrupt aborts the request (%j)", (reply) =>
  Effect.gen(function* () {
    const { api, model } = yield* claude([reply])
    const run = yield* Effect.forkChild(Agent.run(Agent.make("a", { model }), "Go"))
    const { hungUp } = yield* Effect.promise(() => api.received())
    yield* Fiber.interrupt(run)
    expect(yield* Effect.promise(() => hungUp)).toBe(true)
  })
)

it("without a client one is made from the environment, and a missing key or package is named", async () => {
  await using api = await StandIn.startStandIn({ script: [{ text: "Hello" }] })
  // The home is empty, so that the SDK finds only what is given here.
  const home = mkdtempSync(join(tmpdir(), "troupe-home-"))
  const env = { HOME: home, ANTHROPIC_CONFIG_DIR: home, ANTHROPIC_BASE_URL: api.anthropicUrl }
  const { ended } = await launch("test/providers/defaultClient.ts", ["anthropic", api.apiKey], env)
  const { stdout } = await ended.finally(() => rmSync(home, { recursive: true }))
  expect(stdout.trim().split("\n")).toEqual([
    expect.stringMatching(/^Unauthenticated: .*API key is missing/),
    "Hello",
    expect.stringMatching(/^Failed: .*npm install @anthropic-ai\/sdk/)
  ])
})
