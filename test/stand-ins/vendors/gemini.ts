import { callsOf, digest, fragmentsOf, usageOf } from "../api.ts"
import { firstOf } from "../fault.ts"
import { type Json, listOf, objectOf, objectsOf, parseJson, stringOf } from "../json.ts"
import { dummyKey, sse, type Vendor } from "./server.ts"

export const signatureOf = (name: unknown): string => `signed-${digest(stringOf(name))}`

const partsOf = (content: Json | undefined, key: string) => objectsOf(content?.parts).filter((part) => key in part)

const schemaFault = (schema: Json, at: string): string | undefined => {
  const properties = objectOf(schema.properties)
  if (schema.type === "array" && schema.items === undefined) return `${at}.items: missing field.`
  if (listOf(schema.required).some((key) => !(stringOf(key) in properties)))
    return `${at}.required[0]: property is not defined`
  if (schema.type === "string" && ![undefined, "enum", "date-time"].some((format) => format === schema.format))
    return `${at}.format: only 'enum' and 'date-time' are supported for STRING type`
  const inner = [...Object.values(properties), ...listOf(schema.anyOf), ...(schema.items ? [schema.items] : [])]
  return firstOf(inner, (child) => schemaFault(objectOf(child), `${at}.properties`))
}

const toolsFault = (body: Json): string | undefined => {
  const declarations = objectsOf(body.tools).flatMap((tool) => objectsOf(tool.functionDeclarations))
  if (declarations.length > 0 && objectOf(body.generationConfig).responseMimeType === "application/json")
    return "Function calling with a response mime type: 'application/json' is unsupported"
  return firstOf(declarations, ({ name, parameters }, index) => {
    const at = `* GenerateContentRequest.tools[0].function_declarations[${index}]`
    if (!/^[a-z_][\w.:-]{0,63}$/i.test(stringOf(name))) return `${at}.name: Invalid function name.`
    return schemaFault(objectOf(parameters), `${at}.parameters`)
  })
}

const contentsFault = (contents: ReadonlyArray<Json>): string | undefined => {
  // Signatures are demanded only in the current turn, which begins at the user's last text.
  const turnStart = contents.findLastIndex((content) => content.role === "user" && partsOf(content, "text").length > 0)
  return firstOf(contents, (content, index) => {
    if (listOf(content.parts).length === 0)
      return `* GenerateContentRequest.contents[${index}].parts must not be empty.`
    const calls = partsOf(content, "functionCall")
    if (calls.length !== partsOf(contents[index + 1], "functionResponse").length)
      return "Please ensure that the number of function response parts is equal to the number of function call parts of the function call turn."
    const [first] = calls
    if (first === undefined) return undefined
    if (contents[index - 1]?.role !== "user")
      return "Please ensure that function call turn comes immediately after a user turn or after a function response turn."
    if (first.thoughtSignature === undefined)
      return index > turnStart ? "Function call is missing a thought_signature in functionCall parts." : undefined
    const accepted = [signatureOf(objectOf(first.functionCall).name), "skip_thought_signature_validator"]
    return accepted.includes(stringOf(first.thoughtSignature)) ? undefined : "Corrupted thought signature."
  })
}

const statusNames: Record<number, string> = { 400: "INVALID_ARGUMENT", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE" }
const finishReasons: Record<string, string> = { length: "MAX_TOKENS", refusal: "SAFETY" }

const errorBody: Vendor["errorBody"] = ({ details, message, status }) => ({
  error: { code: status, message, status: statusNames[status] ?? "INTERNAL", details }
})

export const geminiChunk = (parts: ReadonlyArray<Json>, finishReason?: string, usageMetadata?: Json): string =>
  sse({ candidates: [{ content: { role: "model", parts }, finishReason }], usageMetadata })

/** The Gemini API, with the rules of Gemini 3. */
export const gemini: Vendor = {
  route: /^\/models\/[\w.-]+:streamGenerateContent\?alt=sse$/,
  contentType: "text/event-stream",
  isAuthorized: (headers) => headers["x-goog-api-key"] === dummyKey,
  badKey: { status: 400, message: "API key not valid. Please pass a valid API key." },
  overflow: "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).",
  errorBody,
  fault: (body) => toolsFault(body) ?? contentsFault(objectsOf(body.contents)),
  render: (body, answer) => {
    const { cached, input, output, reasoning } = usageOf(body, answer)
    // Of parallel calls, only the first is signed.
    const calls = callsOf(answer, "").map(({ arguments: json, name }, index) => ({
      functionCall: { name, args: parseJson(json) },
      ...(index === 0 && { thoughtSignature: signatureOf(name) })
    }))
    return {
      events: [
        ...fragmentsOf(answer.reasoning ?? "").map((text) => geminiChunk([{ text, thought: true }])),
        ...fragmentsOf(answer.text ?? "").map((text) => geminiChunk([{ text }])),
        ...(calls.length > 0 ? [geminiChunk(calls)] : [])
      ],
      closing: [
        geminiChunk([{ text: "" }], finishReasons[answer.stop ?? ""] ?? answer.stop ?? "STOP", {
          promptTokenCount: input,
          cachedContentTokenCount: cached,
          candidatesTokenCount: output - reasoning,
          thoughtsTokenCount: reasoning,
          totalTokenCount: input + output
        })
      ],
      error: sse(errorBody({ status: 429, message: "Resource has been exhausted." }))
    }
  }
}
