import { createOpenAI } from "@ai-sdk/openai"
import { AiSdkModel } from "effect-troupe/ai-sdk"
import { roundTrip } from "../roundTrip.ts"

export default async () => {
  const { OPENAI_API_KEY: apiKey = "", OPENAI_BASE_URL: baseURL = "" } = process.env
  await roundTrip(AiSdkModel.make(createOpenAI({ apiKey, baseURL }).chat("m")))
}
