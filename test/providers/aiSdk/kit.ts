import { createAmazonBedrock } from "@ai-sdk/amazon-bedrock"
import { createGoogleGenerativeAI } from "@ai-sdk/google"
import { createMistral } from "@ai-sdk/mistral"
import { createGoogleGenerativeAI as createGoogleV2 } from "ai-sdk-google-v2"
import { createGoogleGenerativeAI as createGoogleV4 } from "ai-sdk-google-v4"
import { Effect, Schema } from "effect"
import { Agent, Conversation, type Message, type Model, Tool } from "effect-troupe"
import { AiSdkModel } from "effect-troupe/ai-sdk"
import { bedrock } from "../../stand-ins/vendors/bedrock.ts"
import { gemini } from "../../stand-ins/vendors/gemini.ts"
import { mistral } from "../../stand-ins/vendors/mistral.ts"
import { dummyKey, serveVendor, type Vendor, type VendorReply } from "../../stand-ins/vendors/server.ts"
import { picture } from "../bridgedContract.ts"

export type LanguageModel = Parameters<typeof AiSdkModel.make>[0]

/** A stand-in, and the real provider package that talks to it. Each is given its address and key here. */
export interface Provider {
  readonly vendor: Vendor
  readonly connect: (baseURL: string, apiKey: string) => LanguageModel
}

const google = (
  create: (settings: { baseURL: string; apiKey: string }) => (id: string) => LanguageModel
): Provider => ({
  vendor: gemini,
  connect: (baseURL, apiKey) => create({ baseURL, apiKey })("gemini-3-pro-preview")
})

export const onBedrock = (id: string): Provider => ({
  vendor: bedrock,
  connect: (baseURL, accessKeyId) =>
    // An empty `apiKey` keeps the package from looking for one in the environment.
    createAmazonBedrock({ baseURL, region: "us-east-1", apiKey: "", accessKeyId, secretAccessKey: "dummy" })(id)
})

export const onMistral = (id: string): Provider => ({
  vendor: mistral,
  connect: (baseURL, apiKey) => createMistral({ baseURL, apiKey })(id)
})

export const providers = {
  "Gemini (v2)": google(createGoogleV2),
  "Gemini (v3)": google(createGoogleGenerativeAI),
  "Gemini (v4)": google(createGoogleV4),
  Mistral: onMistral("magistral-medium-latest"),
  Bedrock: onBedrock("us.anthropic.claude-sonnet-4-5-20250929-v1:0")
}

export const look = (place: string) => ({ name: "look", arguments: { place } })

/** An agent with a `look` tool that notes where it looked. */
export const scoutOn = (model: Model.Model) => {
  const ran: Array<string> = []
  const tool = Tool.make("look", {
    description: "Looks at a place",
    inputSchema: Schema.Struct({ place: Schema.String }),
    execute: ({ place }) =>
      Effect.sync(() => (ran.push(place), place === "wall" ? Tool.content([picture]) : `saw the ${place}`))
  })
  const options = { instructions: "Be brief.", model, tools: [tool] }
  const agent = Agent.make("scout", options)
  const run = (input: string | Array<Message.Part> = "Go", history: ReadonlyArray<Message.Message> = []) =>
    Effect.runPromise(Agent.run(agent, input, { conversation: Conversation.make(JSON.parse(JSON.stringify(history))) }))
  const failure = async () => (await Effect.runPromise(Effect.flip(Agent.run(agent, "Go")))).reason
  return { agent, options, ran, run, failure }
}

export const setUp = async (provider: Provider, script: ReadonlyArray<VendorReply>, options?: AiSdkModel.Options) => {
  const standIn = await serveVendor(provider.vendor, script)
  const model = AiSdkModel.make(provider.connect(standIn.url, dummyKey), { maxRetries: 0, ...options })
  return { ...standIn, ...scoutOn(model), model }
}

/** A step that another provider's model took, with ids in its own style. */
export const foreignStep: ReadonlyArray<Message.Message> = [
  { role: "user", parts: [{ type: "text", text: "Look around" }] },
  {
    role: "assistant",
    parts: [],
    toolCalls: ["sea", "sky"].map((place) => ({
      id: `toolu_01_${place}`,
      name: "look",
      arguments: `{"place":"${place}"}`
    }))
  },
  ...["sea", "sky"].map((place): Message.Message => ({
    role: "tool",
    toolCallId: `toolu_01_${place}`,
    name: "look",
    parts: [{ type: "text", text: `saw the ${place}` }],
    isError: false
  }))
]
