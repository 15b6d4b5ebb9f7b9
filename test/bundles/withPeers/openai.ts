import { OpenAiModel } from "effect-troupe/openai"
import { roundTrip } from "../roundTrip.ts"

export default async () => {
  await roundTrip(OpenAiModel.make({ model: "m" }))
  await roundTrip(OpenAiModel.make({ model: "m", api: "chat" }))
}
