import { Effect, Layer, Schema } from "effect"
import { FetchHttpClient } from "effect/http"
import { Otlp } from "effect/observability"
import { Agent, Call, Model, Tool } from "effect-troupe"
import { expect, it } from "vitest"
import { launch } from "../launch.ts"
import { receive } from "./otlp/receiver.ts"

it("a collector gets one connected trace and the metrics from three processes, and content only where asked", async () => {
  const collector = await receive()
  const start = (...args: Array<string>) => launch("test/call/otlp/member.ts", [collector.url, ...args])
  const c = await start("c", "serve", "", "record")
  const cAddress = await c.printed(/at (\S+)\n/)
  const b = await start("b", "serve", cAddress)
  const a = await start("a", "run", await b.printed(/at (\S+)\n/), "record")
  expect(await a.ended).toMatchObject({ code: 0, stderr: "" })
  await Promise.all([b, c].map(({ child, ended }) => (child.stdin.end(), ended)))

  const spans = collector.spans()
  const kinds: Record<number, string> = { 1: "internal", 3: "client" }
  const draw = (parent: string | undefined, indent: string): Array<string> =>
    spans
      .filter(({ parentSpanId }) => parentSpanId === parent)
      .flatMap(({ kind, name, service, spanId }) => [
        `${indent}${service}: ${name} (${kinds[kind]})`,
        ...draw(spanId, `${indent}  `)
      ])
  expect(draw(undefined, "")).toEqual([
    "a: invoke_agent a (internal)",
    "  a: chat model-a (client)",
    "  a: invoke_agent b (client)",
    "    b: invoke_agent b (internal)",
    "      b: chat model-b (client)",
    "      b: invoke_agent c (client)",
    "        c: invoke_agent c (internal)",
    "          c: chat model-c (client)",
    "          c: execute_tool lookUp (internal)",
    "          c: chat model-c (client)",
    "      b: chat model-b (client)",
    "  a: chat model-a (client)"
  ])
  expect(spans).toHaveLength(12)
  expect(new Set(spans.map(({ traceId }) => traceId)).size).toBe(1)
  expect(spans.find(({ name, service }) => service === "b" && name === "invoke_agent c")?.attributes).toMatchObject({
    "gen_ai.provider.name": "a2a",
    "server.address": new URL(cAddress).hostname,
    "server.port": Number(new URL(cAddress).port)
  })
  for (const span of spans) expect(JSON.stringify(span).includes("secret"), span.name).toBe(span.service !== "b")

  for (const id of ["a", "b", "c"]) {
    const points = collector.points().filter(({ attributes }) => attributes["gen_ai.request.model"] === `model-${id}`)
    const tokens = {
      name: "gen_ai.client.token.usage",
      unit: "{token}",
      explicitBounds: [1, 4, 16, 64, 256, 1024, 4096, 16384, 65536, 262144, 1048576, 4194304, 16777216, 67108864]
    }
    expect(points).toMatchObject([
      {
        name: "gen_ai.client.operation.duration",
        unit: "s",
        explicitBounds: [0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92],
        attributes: { "gen_ai.operation.name": "chat", "gen_ai.provider.name": "acme" }
      },
      { ...tokens, sum: 200, attributes: { "gen_ai.token.type": "input" } },
      { ...tokens, sum: 6, attributes: { "gen_ai.token.type": "output" } }
    ])
    expect(points.map(({ count }) => Number(count))).toEqual([2, 2, 2])
  }
})

it.each([false, true])("an error that quotes an argument is exported in full only on request (%s)", async (asked) => {
  const collector = await receive()
  const refuse = Tool.make("refuse", {
    description: "Fails",
    inputSchema: Schema.Struct({ word: Schema.String }),
    execute: ({ word }) => Effect.fail(new Error(`cannot read ${word}`))
  })
  const toolCalls = [{ id: "1", name: "refuse", arguments: '{"word":"secret"}' }]
  const model = Model.make({ name: "m", generate: () => Effect.succeed({ toolCalls }) })
  const Telemetry = Otlp.layerJson({ baseUrl: collector.url, resource: { serviceName: "test" } })
  await Agent.run(Agent.make("lead", { model, tools: [refuse], onFailure: "escalate" }), "secret").pipe(
    Effect.flip,
    Effect.provide([Layer.provide(Telemetry, FetchHttpClient.layer), asked ? Call.recordContent : Layer.empty]),
    Effect.runPromise
  )

  expect(collector.spans().find(({ name }) => name === "execute_tool refuse")).toMatchObject({
    attributes: { "error.type": "Failed" },
    status: { code: 2, message: asked ? expect.stringContaining("cannot read secret") : "Failed" }
  })
  expect(JSON.stringify(collector.spans()).includes("secret")).toBe(asked)
})
