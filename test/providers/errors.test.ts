import { Effect } from "effect"
import { Agent, Model, ModelError } from "effect-troupe"
import { describe, expect, it } from "vitest"
import { toModelError } from "../../src/providers/failure.ts"
import { httpError, raw, type Reply } from "../stand-ins/index.ts"
import { adapters, serve } from "./adapters.ts"

const failureOn = async (adapter: string, reply: Reply) => {
  const [, adapt] = adapters.find(([name]) => name === adapter)!
  const model = Model.make({ ...adapt(await serve(() => reply)), maxRetries: 0 })
  const { reason } = await Effect.runPromise(Effect.flip(Agent.run(Agent.make("a", { model }), "Go")))
  if (!(reason instanceof ModelError)) throw reason
  return reason.reason
}

const refusal = (message: string, status = 400) => httpError(status, { error: { message } })

describe.each(["OpenAI Chat", "Anthropic", "LangChain Chat"])("on %s, an error inside a 200 stream", (adapter) => {
  it.each([
    [{ code: 502 }, "Unavailable"],
    [{ code: "503" }, "Unavailable"],
    [{ code: 429 }, "RateLimited"],
    [{ code: "429" }, "RateLimited"],
    [{ code: 408 }, "Unavailable"],
    [{ code: 400 }, "InvalidRequest"],
    [{ code: 400, type: "server_error" }, "InvalidRequest"],
    [{ code: 401 }, "Unauthenticated"],
    [{ code: 402 }, "QuotaExhausted"],
    [{ status_code: 529 }, "Overloaded"],
    [{ status: "RESOURCE_EXHAUSTED" }, "RateLimited"],
    [{ type: "serviceUnavailableException" }, "Unavailable"],
    [{ code: 400, metadata: { raw: '{"error":{"message":"prompt is too long"}}' } }, "ContextOverflow"],
    [{ code: 1234 }, "Failed"]
  ])("with %j is %s", async (fields, _tag) => {
    const error = { message: "Provider returned error", ...fields }
    const chunk = adapter === "Anthropic" ? { type: "error", error } : { choices: [], error }
    expect(await failureOn(adapter, raw({ chunks: [chunk] }))).toMatchObject({ _tag })
  })
})

describe("a conversation that is too long", () => {
  it.each([
    ["Azure", "Input tokens exceed the configured limit of 272000 tokens."],
    ["Anthropic", "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000"],
    ["Gemini", "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."],
    ["Vertex", "Unable to submit request because the input token count is 40000 but model only supports up to 32768."],
    ["Bedrock", "Input is too long for requested model."],
    ["Bedrock's Titan", "Too many input tokens. Max input tokens: 8192, request input token count: 9000"],
    ["Mistral", "Prompt contains 40000 tokens, too large for model with 32768 maximum context length"],
    ["xAI", "This model's maximum prompt length is 131072 but the request contains 140000 tokens."],
    ["Groq", "Please reduce the length of the messages or completion."],
    [
      "OpenRouter",
      "This endpoint's maximum context length is 8192 tokens. However, you requested about 9100 tokens (100 of text input, 8000 of tool input, 1000 in the output)."
    ],
    ["a host behind OpenRouter", "Input length 9000 exceeds the maximum allowed input length of 8192 tokens."],
    [
      "Together",
      "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8193. Given: 9000 `inputs` tokens and 100 `max_new_tokens`"
    ],
    ["Fireworks", "The prompt is too long: 140000, model maximum context length: 131071"],
    ["Cerebras", "Current length is 9000 while limit is 8192"],
    [
      "DeepSeek",
      "This model's maximum context length is 65536 tokens. However, you requested 70000 tokens (62000 in the messages, 8000 in the completion)."
    ],
    ["Cohere", "too many tokens: total number of tokens in the prompt cannot exceed 128000 - received 130000."],
    ["vLLM", "The decoder prompt (length 9000) is longer than the maximum model length of 8192."],
    [
      "vLLM with little room left",
      "'max_tokens' is too large: 500. This model's maximum context length is 8192 tokens and your request has 8000 input tokens (500 > 8192 - 8000)."
    ],
    ["vLLM with none left", "max_tokens must be at least 1, got -808."],
    ["llama.cpp", "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it"],
    ["Ollama", "prompt too long; exceeded max context length by 808 tokens"],
    ["LM Studio", "Trying to keep the first 9000 tokens when context the overflows."],
    ["TGI", "Input validation error: `inputs` must have less than 4096 tokens. Given: 5000"],
    ["SGLang", "Input length (9000 tokens) exceeds the maximum allowed length (8186 tokens)."],
    ["Qwen", "InternalError.Algo.InvalidParameter: Range of input length should be [1, 30720]"],
    ["Kimi", "Invalid request: Your request exceeded model token limit: 262144"],
    ["Z.ai", "Prompt exceeds max length"],
    ["MiniMax", "invalid params, context window exceeds limit"],
    ["Copilot", "prompt token count of 130000 exceeds the limit of 128000"],
    ["LiteLLM", `BadRequestError: Upstream - b'{"error":{"message":"prompt is too long: 9 tokens > 8 maximum"}}'`],
    ["a proxy in Python", "Error code: 400 - {'error': {'message': 'Input is too long for requested model.'}}"]
  ])("is known in the words of %s", async (_, message) => {
    expect(await failureOn("OpenAI Chat", refusal(message))).toMatchObject({ _tag: "ContextOverflow" })
  })

  it.each(adapters.map(([name]) => name))("is known on %s, also under a 500", async (adapter) => {
    const reply = refusal("Input is too long for requested model.", 500)
    expect(await failureOn(adapter, reply)).toMatchObject({ _tag: "ContextOverflow" })
  })

  it.each([
    [429, "Too many tokens, please wait before trying again.", "RateLimited"],
    [429, "Input tokens exceed the limit of 30000 per minute. Reduce the length of the messages.", "RateLimited"],
    [400, "ThrottlingException: Too many tokens, please wait before trying again.", "RateLimited"],
    [400, "max_tokens is too large: 50000. This model supports at most 16384 completion tokens.", "InvalidRequest"],
    [400, "max_tokens (100000) exceeds the context window of this model", "InvalidRequest"],
    [400, "too many tokens: max tokens must be less than or equal to 4096, the maximum output", "InvalidRequest"],
    [
      400,
      "'max_tokens' is too large: 32000. This model's maximum context length is 8192 tokens and your request has 20 input tokens (32000 > 8192 - 20).",
      "InvalidRequest"
    ],
    [
      400,
      "This model's maximum context length is 8192 tokens. However, you requested 9020 tokens (20 in the messages, 9000 in the completion).",
      "InvalidRequest"
    ],
    [400, "Invalid schema for function 'context_length_exceeded'.", "InvalidRequest"],
    [400, 'Invalid value: "my prompt is too long, and my credit balance is low".', "InvalidRequest"],
    [400, "Unrecognized request argument supplied: context_window", "InvalidRequest"],
    [400, "The image exceeds the limit of 5 MB.", "InvalidRequest"],
    [400, "Invalid 'tools[0].function.description': string too long.", "InvalidRequest"],
    [504, "context deadline exceeded", "Unavailable"]
  ])("is not what a %i means by: %s", async (status, message, _tag) => {
    expect(await failureOn("OpenAI Chat", refusal(message, status))).toMatchObject({ _tag })
  })

  it("is not read into the input that a validator echoes", async () => {
    const detail = [{ msg: "Field required", input: { content: "The prompt is too long" } }]
    expect(await failureOn("OpenAI Chat", httpError(422, { detail }))).toMatchObject({ _tag: "InvalidRequest" })
  })
})

describe.each(["OpenAI Chat", "Anthropic", "LangChain Chat", "effect/ai"])("on %s, an error", (adapter) => {
  const message = 'No model is called "x".'
  it.each([
    ["metadata.raw", { error: { message: "Provider returned error", metadata: { raw: message } } }],
    [
      "JSON in metadata.raw",
      { error: { message: "Failed", metadata: { raw: JSON.stringify({ error: { message } }) } } }
    ],
    ["an array", [{ error: { code: 400, message, status: "INVALID_ARGUMENT" } }]],
    ["detail", { detail: message }],
    ["a list of details", { detail: [{ msg: message }] }],
    ["message", { object: "error", message }],
    ["error", { error: message }]
  ])("names the provider's own message in %s", async (_, body) => {
    const reason = await failureOn(adapter, httpError(400, body))
    expect(reason).toMatchObject({ _tag: "InvalidRequest", detail: expect.stringContaining(message) })
  })
})

it("reads the status, headers and body where the AI SDK puts them", () => {
  const read = (fields: object) => toModelError("m", Object.assign(new Error("Failed"), fields), 0).reason
  expect(read({ statusCode: 429, responseHeaders: { "retry-after": "7" } })).toMatchObject({
    _tag: "RateLimited",
    retryAfterMs: 7000
  })
  expect(read({ statusCode: 400, responseBody: '{"message":"Input is too long."}' })).toMatchObject({
    _tag: "ContextOverflow",
    detail: "Failed: Input is too long."
  })
  expect(read({ statusCode: 200, responseBody: '{"error":{"code":502}}' })).toMatchObject({ _tag: "Unavailable" })
})
