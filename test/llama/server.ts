import { spawn } from "node:child_process"
import { on } from "node:events"
import { mkdtemp, rm, writeFile } from "node:fs/promises"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { createInterface } from "node:readline"
import Anthropic from "@anthropic-ai/sdk"
import type { Model } from "effect-troupe"
import { AnthropicModel } from "effect-troupe/anthropic"
import { OpenAiModel } from "effect-troupe/openai"
import OpenAI from "openai"
import { onTestFinished } from "vitest"
import { type Json, objectOf, parseJson, stringOf } from "../stand-ins/json.ts"
import { type Script, scriptedModel } from "./scriptedModel.ts"

export const apis = ["Chat Completions", "Responses", "Anthropic Messages"] as const

export interface LlamaServer {
  readonly url: string
  /** The scripted model through each API, with no retries. */
  readonly models: Record<(typeof apis)[number], Model.Model>
  /** Each request that those models have made, and the status of its response. */
  readonly exchanges: Array<{ readonly body: Json; readonly status: number }>
  /** Waits for the next line of the server's log that matches. Call it before whatever causes that line. */
  readonly logs: (pattern: RegExp) => Promise<RegExpExecArray>
}

const apiKey = "dummy-key"
const install = "micromamba install -c conda-forge 'llama.cpp=*=cpu*'"

const modelsAt = (url: string, exchanges: LlamaServer["exchanges"]): LlamaServer["models"] => {
  const noting: typeof fetch = async (address, init) => {
    const response = await fetch(address, init)
    exchanges.push({ body: objectOf(parseJson(stringOf(init?.body))), status: response.status })
    return response
  }
  const shared = { model: "scripted", maxRetries: 0 }
  const unset = { adminAPIKey: null, organization: null, project: null, webhookSecret: null }
  const client = new OpenAI({ baseURL: `${url}/v1`, apiKey, fetch: noting, ...unset })
  return {
    "Chat Completions": OpenAiModel.make({ ...shared, client, api: "chat" }),
    Responses: OpenAiModel.make({ ...shared, client }),
    "Anthropic Messages": AnthropicModel.make({
      ...shared,
      client: new Anthropic({ baseURL: url, apiKey, authToken: null, fetch: noting })
    })
  }
}

/** Runs the `llama-server` on the PATH with a scripted model, on a free loopback port, until the test ends. */
export const startLlama = async (script: Script, { contextSize = 4096, maxTokens = -1 } = {}): Promise<LlamaServer> => {
  const folder = await mkdtemp(join(tmpdir(), "troupe-llama-"))
  const file = join(folder, "scripted.gguf")
  await writeFile(file, scriptedModel(script))

  const flags = [
    `--jinja --offline --temp 0 --host 127.0.0.1 --port 0 --api-key ${apiKey} --ctx-size ${contextSize}`,
    `--predict ${maxTokens}`,
    "--parallel 1 --threads 1 --threads-http 2 --poll 0 --cache-ram 0 --fit off --no-warmup --metrics"
  ].flatMap((line) => line.split(" "))
  // The server would take settings from the environment too.
  const env = { PATH: process.env.PATH, HOME: folder }
  const server = spawn("llama-server", ["--model", file, ...flags], { env, stdio: ["ignore", "ignore", "pipe"] })
  const closed = new Promise((resolve) => server.once("close", resolve))
  onTestFinished(async () => {
    server.kill("SIGKILL")
    await closed
    await rm(folder, { recursive: true })
  })

  const lines = createInterface({ input: server.stderr })
  let recent: Array<string> = []
  const note = (line: string) => (recent = [...recent.slice(-20), line])
  lines.on("line", note)
  server.once("error", ({ message }) => note(`${message}. Put llama-server on the PATH: ${install}`))

  const logs = async (pattern: RegExp) => {
    for await (const [line] of on(lines, "line", { close: ["close"] })) {
      const match = pattern.exec(line)
      if (match) return match
    }
    await closed
    throw new Error(`llama-server ended before it logged ${pattern}:\n${recent.join("\n")}`)
  }

  const [url] = await logs(/(?<=server is listening on )http:\S+/)
  const exchanges: LlamaServer["exchanges"] = []
  return { url, models: modelsAt(url, exchanges), exchanges, logs }
}

/** The server's own count of the tokens that it has read, not counting those in its cache, and written. */
export const tokensCounted = async ({ url }: LlamaServer) => {
  const metrics = await (await fetch(`${url}/metrics`, { headers: { authorization: `Bearer ${apiKey}` } })).text()
  const metric = (name: string) => Number(new RegExp(`^llamacpp:${name} (.+)`, "m").exec(metrics)?.[1])
  return { read: metric("prompt_tokens_total"), written: metric("tokens_predicted_total") }
}
