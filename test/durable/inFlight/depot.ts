// The agent whose runs the dumps here hold. They are never made again, so the ids and calls here never change.
import { Effect, Layer, Schema } from "effect"
import { Agent, Call, Message, Model, Tool } from "effect-troupe"

/** Each run is named after the step at which it stands. */
export const runIds = ["model", "count", "ship", "deadline"]

/** `reach` is told of each step that really runs, and holds it up for as long as it likes. */
export const depot = (reach: (runId: string, step: string) => Effect.Effect<void>) => {
  const step = (name: string) => Effect.flatMap(Call.current, ({ context }) => reach(String(context), name))
  const tool = (id: string, options: Partial<Tool.Options<{}, string>> = {}) =>
    Tool.make(id, {
      description: id,
      inputSchema: Schema.Struct({}),
      execute: () => Effect.as(step(id), `${id} done`),
      ...options
    })
  const tools = [
    tool("pack"),
    tool("count", { idempotent: true }),
    tool("ship", { needsApproval: (_, { context }) => context === "deadline" })
  ]
  const generate: Model.Model["generate"] = ({ emit, messages }) => {
    const results = messages.flatMap(({ parts, role }) => (role === "tool" ? [Message.toText(parts)] : []))
    const next = tools[results.length]?.id
    const text = results.join(" | ")
    return next
      ? Effect.as(step(`before ${next}`), { toolCalls: [{ id: next, name: next, arguments: "{}" }] })
      : Effect.as(Effect.andThen(emit(text), step("model")), { text })
  }
  const model: Layer.Layer<Model.Model> = Model.layer(Model.make({ name: "test", generate }))
  return { agent: Agent.make("depot", { tools }), model }
}
