/**
 * Recognises a context overflow by a provider's words, since few give it a status or a code of its own.
 */

/** Each wording, with who uses it. Gateways such as OpenRouter and LiteLLM pass on the wording of the host behind them. */
const wordings: ReadonlyArray<RegExp> = [
  // The codes of OpenAI, Azure, Groq, Cerebras, llama.cpp, Anthropic and LiteLLM.
  /context_(length_|window_)?exceeded|exceed_context_size|request_too_large|ContextWindowExceeded|ContextOverflow/i,
  // OpenAI, Azure, OpenRouter, DeepSeek, Mistral, Fireworks, vLLM, SGLang; xAI says "prompt".
  /max(imum)? (context|prompt) (length|window|size)/i,
  // OpenAI's Responses, Anthropic, Together, llama.cpp, Ollama, LM Studio, SGLang.
  /(exceed|longer than|larger than|greater than|too (long|large) for)[^.]{0,50}context[ _](length|window|size|limit)/i,
  // llama.cpp, LM Studio, MiniMax, vLLM.
  /context (length|window|size|limit)[^.]{0,30}(exceed|is only|of only|is full)|context (the )?overflow/i,
  // Anthropic, Bedrock, Fireworks, Ollama.
  /\b(prompt|input|conversation)( \(?\d+ tokens\)?| length| tokens?)? (is |was )?too long/i,
  // Gemini, Vertex, Azure, Copilot.
  /(input|prompt) token(s| count)[^.]{0,40}(exceed|only supports)/i,
  // SGLang, Z.ai, and hosts behind OpenRouter.
  /(input length|prompt)[^.]{0,30}exceeds (the )?max(imum)?( allowed)?( input)? length|prompt ?超长/i,
  // Groq, Cerebras.
  /reduce the length of the (messages|prompt|input)|current length is \d+ while limit is/i,
  // Cohere, Bedrock.
  /too many (input )?tokens(?!: max tokens)/i,
  // vLLM. When the input leaves no room, it works out a negative limit for the output.
  /(longer than|exceeds) (the )?(maximum model length|max_(model|seq)_len)|must be at least 1, got -\d/i,
  // TGI, Together.
  /must have less than \d+ tokens|tokens \+ .{0,20}must be <= \d+/i,
  // Qwen.
  /range of input length should be/i,
  // Kimi, Z.ai, Doubao.
  /exceeded model token limit|total message (size|token length) \d+ exceed|more than max tokens allowed|exceed max message tokens/i
]

const inputCounts =
  /(\d+) (?:in the messages|in your prompt|of \w+ input|input tokens|tokens from the input|`inputs`|\+ \d+ >)/g
const outputCounts =
  /(\d+) (?:in the (?:completion|output)|for the completion|output tokens|tokens for the completion|`max_new_tokens`)|(?:too large:|\d \+) (\d+)/g

const total = (counts: RegExp, text: string): number =>
  [...text.matchAll(counts)].reduce((sum, [, before, after]) => sum + Number(before ?? after), 0)

/**
 * Servers count the room that `max_tokens` reserves against the window. Where that is the larger share, it is the limit
 * that must be lowered, and a shorter conversation would seldom help.
 */
const blamesOutput = (message: string): boolean => {
  const input = total(inputCounts, message)
  if (input > 0) return total(outputCounts, message) > input
  return /max_\w*tokens/.test(message) && !/input|prompt|messages|got -\d/i.test(message)
}

/** `words` are an error's codes and its message without quotations, and `message` is that message whole. */
export const isOverflow = (words: string, message: string): boolean =>
  wordings.some((wording) => wording.test(words)) && !blamesOutput(message)
