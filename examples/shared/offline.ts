/** What lets the examples run with no key and no network. */
import { fileURLToPath } from "node:url"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { type Script, type ScriptedApi, serveScript } from "./scriptedApi.ts"
import { show } from "./terminal.ts"

export const projectFolder = fileURLToPath(new URL("../..", import.meta.url))

export const question = "Read package.json and tell me what this package is."

const readManifest = Schema.decodeUnknownOption(
  Schema.fromJsonString(Schema.Struct({ name: Schema.String, version: Schema.String, description: Schema.String }))
)

/** Asks for package.json, then answers from whatever the tool gave back. */
const script: Script = ({ result, toolNames }) => {
  if (result === undefined) {
    const tool = toolNames.find((name) => name.endsWith("_readFile"))
    if (tool === undefined) return { text: "I have no tool that reads files." }
    return { tool, input: { path: "package.json" } }
  }
  return Option.match(readManifest(result), {
    onNone: () => ({ text: `I could not read package.json. The tool said: ${result}` }),
    onSome: ({ description, name, version }) => ({ text: `This is ${name} ${version}: ${description}.` })
  })
}

/** Serves the OpenAI and Anthropic APIs on a loopback port, with a script in the model's place. */
export const startScriptedModel = (): Promise<ScriptedApi> => {
  show("Model: a scripted stand-in, not a live model. The SDK, the agents and the tool results are real.")
  return serveScript(script)
}
