import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Frame } from "../call/frame.ts"
import { ModelError } from "../call/ModelError.ts"
import { BudgetSpent } from "../call/RunError.ts"
import { runStep } from "../call/step.ts"
import type { Message } from "../message/Message.ts"
import { Settled } from "../model/definition.ts"
import { generate, type Prompt, usageOf } from "../model/generate.ts"
import * as Model from "../model/Model.ts"
import type { Spec } from "./spec.ts"

const missing = Model.make({ name: "none", generate: () => ModelError.of("Missing") })

export const modelOf = (spec: Spec): Effect.Effect<Model.Model> =>
  spec.model
    ? Effect.succeed(spec.model)
    : Effect.map(
        Effect.serviceOption(Model.Model),
        Option.getOrElse(() => missing)
      )

const StepError = Schema.Union([ModelError, BudgetSpent])

/** Asks the model and counts its reply, once: as it arrives, or here if an executor answered in the model's place. */
export const modelStep = (
  model: Model.Model,
  prompt: Prompt,
  step: Frame
): Effect.Effect<Settled, ModelError | BudgetSpent> => {
  let isCounted = false
  const count = (reply: Settled): void => {
    isCounted = true
    if (reply.usage) step.tree.meter.recordReply(reply.model, reply.usage)
    else step.tree.meter.record(usageOf(prompt.agentId, reply))
  }
  const asked = runStep(
    step.tree.executor,
    {
      key: step.key,
      kind: "model",
      agentId: prompt.agentId,
      name: model.name,
      input: prompt,
      idempotent: true,
      recalled: (reply) => {
        isCounted = true
        step.tree.meter.recall(usageOf(prompt.agentId, reply))
      },
      success: Settled,
      error: StepError
    },
    generate(model, prompt, step, count)
  )
  return Effect.map(asked, (reply) => (isCounted || count(reply), reply))
}

/** The message for a reply that will stand at `position`. A call whose id is blank or taken in this reply gets one. */
export const toMessage = (reply: Settled, position: number): Message & { readonly role: "assistant" } => {
  const taken = new Set([""])
  const toolCalls = reply.toolCalls.map((call, index) => {
    const named = taken.has(call.id) ? { ...call, id: `call_${position}_${index}` } : call
    taken.add(named.id)
    return named
  })
  return {
    role: "assistant",
    parts: reply.text === "" ? [] : [{ type: "text", text: reply.text }],
    toolCalls,
    ...(reply.providerData !== undefined && { providerData: reply.providerData })
  }
}
