/** The model that `--model` names, or a scripted stand-in that needs no key. */
import { Effect } from "effect"
import { Message, Model } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import type { ModelChoice } from "../shared/modelChoice.ts"
import { show } from "../shared/terminal.ts"

const offer = "I can show your orders and refund one. Try “Where are my orders?” or “I’d like a refund”."

/** The first pattern that the customer's message matches gives the reply. */
const script: ReadonlyArray<readonly [RegExp, (message: string) => Model.Reply]> = [
  [
    /\b(don['’]?t|do not|no) (want |need )?(a |the |to )?refund|never ?mind/i,
    () => ({ text: "All right, I will leave things as they are." })
  ],
  [/\b(where|when|status)\b.*\b(my|the) refund|^(was|has|is)\b.*\brefunded/i, () => TestModel.call("list_orders")],
  [
    /refund|money back|reimburs|\breturn|\b(send|give|take)\b.*\bback|cancel|broke|damaged|faulty|defective/i,
    (message) => ({
      text: "Of course. Let me ask our billing team to look at that.",
      ...TestModel.call("billing_ask", { message })
    })
  ],
  [
    /order|deliver|ship|track|arriv|parcel|package|bought|\bbuy|purchase|where|status/i,
    () => TestModel.call("list_orders")
  ],
  [
    /thank|cheers|\bbye|goodbye|^\W*(no|ok|okay|great)\W*$/i,
    () => ({ text: "You are welcome. I am here if you need anything else." })
  ],
  [/^\W*(hi|hello|hey|good \w+|yes)\b|help|can you do/i, () => ({ text: `Happy to help. ${offer}` })]
]

/** What the stand-in says to either agent's request. */
export const replyTo = ({ agentId, messages }: Pick<Model.Request, "agentId" | "messages">): Model.Reply => {
  const last = messages.at(-1)
  const text = Message.toText(last?.parts ?? [])
  if (last?.role === "tool") {
    if (last.isError) return { text: "Sorry, I could not finish that. Please check your orders, and ask me again." }
    if (agentId === "billing") return { text }
    if (last.name === "list_orders") return { text: "Those are your orders. I can help with any of them." }
    return { text: `${text} Is there anything else I can help with?` }
  }
  if (agentId === "billing") return TestModel.call("refund", { order: text })
  const reply = script.find(([pattern]) => pattern.test(text))?.[1]
  return reply?.(text) ?? { text: `Sorry, I did not follow that: I am a demo, and know only a few phrases. ${offer}` }
}

const scripted = Model.make({
  name: "scripted",
  generate: Effect.fn(function* (request: Model.Request) {
    const reply = replyTo(request)
    yield* Effect.sleep("200 millis")
    // Customers do not see what billing writes, so they should not wait for it either.
    const words = request.agentId === "support" ? reply.text?.split(/(?<= )/) : undefined
    for (const word of words ?? []) yield* Effect.delay(request.emit(word), "40 millis")
    return reply
  })
})

/** Only the SDK of the chosen provider is loaded. It takes its key and its base URL from the environment. */
export const chooseModel = async (choice: ModelChoice | undefined): Promise<Model.Model> => {
  if (choice === undefined) return scripted
  const { model, provider } = choice
  const real =
    provider === "openai"
      ? (await import("effect-troupe/openai")).OpenAiModel.make({ model })
      : (await import("effect-troupe/anthropic")).AnthropicModel.make({ model })
  // The page never says why a model failed, so the terminal does.
  return Model.wrap(real, (request, next) =>
    Effect.tapError(next(request), ({ message }) => Effect.sync(() => show(message)))
  )
}
