// `npm run check` is what judges this file: its assertions are about types.
import { Effect, Schema } from "effect"
import {
  Agent,
  type AgentServer,
  type ConnectReason,
  type Model,
  type ModelReason,
  type RunError,
  type RunReason,
  Tool,
  Toolbox,
  type ToolReason
} from "effect-troupe"
import type { DurableReason } from "effect-troupe/durable"
import { expectTypeOf, it } from "vitest"

it("names all the reasons of an error, or one by its tag", () => {
  expectTypeOf<RunReason>().toEqualTypeOf<RunError["reason"]>()
  expectTypeOf<RunReason<"Suspended">["state"]>().toEqualTypeOf<Schema.Json>()
  expectTypeOf<ToolReason<"Busy" | "Unreachable">["isRetryable"]>().toEqualTypeOf<true>()
  expectTypeOf<ModelReason<"RateLimited">["_tag"]>().toEqualTypeOf<"RateLimited">()
  expectTypeOf<ConnectReason<"InvalidCard">["detail"]>().toEqualTypeOf<string>()
  expectTypeOf<DurableReason<"UnknownRun">["runId"]>().toEqualTypeOf<string>()
  // @ts-expect-error only a run has this reason
  expectTypeOf<ToolReason<"Suspended">>().toBeNever()
})

it("lets a program write its own tool maker, gate and list of tools", () => {
  const audited = <S extends Tool.SchemaSource>(
    inputSchema: S,
    authorize: Tool.Gate<Tool.Infer<S>>
  ): Tool.Tool<never, Tool.InferInput<S>> =>
    Tool.make("audited", { description: "A tool", inputSchema, authorize, execute: () => Effect.void })
  const tool = audited(Schema.FiniteFromString, (input, call) => {
    expectTypeOf(input).toEqualTypeOf<number>()
    expectTypeOf(call).toEqualTypeOf<Tool.GateContext>()
    return true
  })
  const tools: Array<Toolbox.Item> = [tool, "ops"]
  const options: Agent.Options<Toolbox.Item, Model.Model, undefined, undefined> = { tools }

  expectTypeOf(Agent.make("lead", options)).toExtend<Agent.Agent<Toolbox.Requirements<string>>>()
})

it("names the callbacks that a program writes apart from its options", () => {
  expectTypeOf<AgentServer.Options["onMessage"]>().toEqualTypeOf<AgentServer.OnMessage | undefined>()
  expectTypeOf<AgentServer.Options["authenticate"]>().toEqualTypeOf<AgentServer.Authenticate | undefined>()
  expectTypeOf<Parameters<Model.Request["emit"]>>().toEqualTypeOf<[delta: Model.Delta]>()
})
