import { Clock, Effect, Stream } from "effect"
import { Agent, ModelError } from "effect-troupe"
import { TestClock } from "effect/testing"
import { describe, expect, it } from "vitest"
import { openaiError } from "../../stand-ins/failures.ts"
import * as Failures from "../../stand-ins/index.ts"
import { apis, call, deltas, setUp } from "./kit.ts"

const badKey = Failures.httpError(401, openaiError("invalid_request_error", "Incorrect API key.", "invalid_api_key"))
const refusalOf = (tool: string) =>
  Failures.httpError(400, openaiError("invalid_request_error", `Invalid schema for function '${tool}'.`))
const overloadInStream = Failures.raw({ chunks: [openaiError("server_error", "Our servers are overloaded.")] })

/** Runs an agent on a test clock that jumps over each backoff, and gives its answer or its model's failure. */
const outcomeOf = (agent: Awaited<ReturnType<typeof setUp>>["agent"]) =>
  Agent.stream(agent, "Go").pipe(
    Stream.tap((event) => (event._tag === "Retrying" ? TestClock.adjust("1 second") : Effect.void)),
    Stream.runCollect,
    Effect.match({
      onSuccess: (events) => events.flatMap((event) => (event._tag === "AgentFinished" ? [event] : [])),
      onFailure: (error) => (error.reason instanceof ModelError ? error.reason.reason : error)
    }),
    Effect.provide(TestClock.layer()),
    Effect.runPromise
  )

describe.each(apis)("over %s", (api) => {
  it.each([
    ["a 429", Failures.rateLimited(), "RateLimited", 2],
    ["a 503", Failures.overloaded(), "Overloaded", 2],
    ["an overload inside a 200 stream", overloadInStream, "Overloaded", 2],
    ["a 500", Failures.serverError(), "Unavailable", 2],
    ["an error inside a 200 stream", Failures.errorInStream({ text: "It is" }), "Unavailable", 2],
    ["a failed response", Failures.responseFailed(call({})), "Unavailable", 2],
    ["a stream that ends early", Failures.endsEarly(call({})), "Incomplete", 2],
    ["a stream that ends inside an event", Failures.raw({ chunks: ['data: {"id":"a'] }), "Incomplete", 2],
    ["a dropped connection", Failures.dropsConnection(call({})), "Incomplete", 2],
    ["an exhausted quota", Failures.insufficientQuota(), "QuotaExhausted", 1],
    ["a refusal that quotes a rate_limit tool", refusalOf("get_rate_limit"), "InvalidRequest", 1],
    ["a refusal that quotes an overloaded tool", refusalOf("list_overloaded"), "InvalidRequest", 1],
    ["a bad key", badKey, "Unauthenticated", 1],
    ["a context overflow", Failures.contextOverflow(), "ContextOverflow", 1]
  ])("knows %s, and whether to try again", async (_, reply, _tag, attempts) => {
    const { agent, inputs, standIn } = await setUp(() => reply, { api, maxRetries: 1 })

    expect(await outcomeOf(agent)).toMatchObject({ _tag })
    expect(standIn.requests).toHaveLength(attempts)
    expect(inputs).toEqual([])
  })

  it("hangs up on a stream that stalls, as a failure that can pass", async () => {
    const { agent, standIn } = await setUp([Failures.stalls({ text: "Hi" })], { api, idleTimeout: "1 minute" })
    const timePasses = Effect.forever(Effect.andThen(TestClock.adjust("1 minute"), TestClock.withLive(Effect.sleep(1))))
    const error = await Agent.stream(agent, "Go").pipe(
      Stream.runForEach((event) => (event._tag === "TextDelta" ? Effect.forkScoped(timePasses) : Effect.void)),
      Effect.flip,
      Effect.scoped,
      Effect.provide(TestClock.layer()),
      Effect.runPromise
    )

    expect(error).toMatchObject({ reason: { reason: { _tag: "Stalled", isRetryable: true } } })
    expect(await standIn.requests[0]?.hungUp).toBe(true)
  })

  it("calls a server that is down unavailable", async () => {
    const { agent, standIn } = await setUp([], { api })
    await standIn.close()

    expect(await outcomeOf(agent)).toMatchObject({ _tag: "Unavailable", isRetryable: true })
  })

  it("leaves a failed attempt's text out of the answer", async () => {
    const script = [Failures.errorInStream({ text: "It is rain" }), { text: "Sunny." }]
    const { agent } = await setUp(script, { api, maxRetries: 1 })

    expect(await outcomeOf(agent)).toMatchObject([{ result: { text: "Sunny." } }])
  })

  it("waits as long as the server asks, and can be interrupted meanwhile", async () => {
    const { agent, standIn } = await setUp(() => Failures.rateLimited({ retryAfter: 30 }), { api, maxRetries: 5 })
    const retriedAt: Array<number> = []
    const wait = Effect.gen(function* () {
      retriedAt.push(yield* Clock.currentTimeMillis)
      yield* TestClock.adjust("29 seconds")
      yield* TestClock.withLive(Effect.sleep(10))
      expect(standIn.requests).toHaveLength(retriedAt.length)
      if (retriedAt.length === 1) yield* TestClock.adjust("1 second")
    })
    await Agent.stream(agent, "Go").pipe(
      Stream.filter((event) => event._tag === "Retrying"),
      Stream.take(2),
      Stream.runForEach(() => wait),
      Effect.provide(TestClock.layer()),
      Effect.runPromise
    )

    expect(retriedAt).toEqual([0, 30_000])
  })

  it("does not wait for a server that asks for over a minute", async () => {
    const { agent, standIn } = await setUp(() => Failures.rateLimited({ retryAfter: 3600 }), { api, maxRetries: 3 })

    expect(await outcomeOf(agent)).toMatchObject({ _tag: "RateLimited", retryAfterMs: 3_600_000 })
    expect(standIn.requests).toHaveLength(1)
  })
})

it.each([
  ["invalid_image", "InvalidRequest"],
  ["image_too_large", "InvalidRequest"],
  ["failed_to_download_image", "InvalidRequest"],
  ["bio_policy", "InvalidRequest"],
  ["misalignment_policy_violation", "InvalidRequest"],
  ["data_residency_mismatch", "InvalidRequest"],
  ["invalid_prompt", "InvalidRequest"],
  ["rate_limit_exceeded", "RateLimited"],
  ["vector_store_timeout", "Unavailable"]
])("reads a response that failed with %s as %s", async (code, _tag) => {
  const failed = { type: "response.failed", response: { status: "failed", error: { code, message: "No." } } }
  const { agent } = await setUp([Failures.raw({ chunks: [failed] })])

  expect(await outcomeOf(agent)).toMatchObject({ _tag, detail: "No." })
})

it("takes a compatible server's finish reason of error for a failure", async () => {
  const { agent } = await setUp([deltas([{ content: "It is" }], "error")], { api: "chat" })

  expect(await outcomeOf(agent)).toMatchObject({ _tag: "Unavailable" })
})

it("passes on the advice when a model refuses tools on Chat Completions", async () => {
  const { agent } = await setUp([], { api: "chat", model: "gpt-6-sol" })

  expect(await outcomeOf(agent)).toMatchObject({
    _tag: "InvalidRequest",
    detail: expect.stringContaining("reasoning_effort to 'none'")
  })
})
