/**
 * Rules that single servers add to OpenAI's APIs, in wordings like theirs. `enforcing` lays them over a script.
 */
import { httpError } from "./failures.ts"
import { type Json, objectOf, objectsOf, stringOf, textOf } from "./json.ts"
import type { Reply, Script, Turn } from "./script.ts"

/** Gives the server's refusal of a request's body, if it has one. */
export type Rule = (body: Json) => Reply | undefined

export const rule =
  (isBroken: (body: Json) => boolean, message: string, status = 400): Rule =>
  (body) =>
    isBroken(body) ? httpError(status, { error: { message } }) : undefined

/** A script that answers only the requests that pass every rule. */
export const enforcing = (rules: ReadonlyArray<Rule>, script: Script): Script => {
  let played = 0
  return (turn: Turn) =>
    rules.map((check) => check(turn.body)).find(Boolean) ??
    (typeof script === "function" ? script(turn) : (script[played++] ?? httpError(400, { error: "No more replies" })))
}

export const holds = (text: string) => (body: Json) => JSON.stringify(body).includes(text)

const rolesOf = (body: Json): string =>
  objectsOf(body.messages)
    .map(({ role }) => role)
    .join(" ")

const repliesOf = (body: Json) => objectsOf(body.messages).filter(({ role }) => role === "assistant")

const callsOf = (body: Json) => repliesOf(body).flatMap(({ tool_calls }) => objectsOf(tool_calls))

/** Mistral's errors have no `error` key. */
const mistralRule =
  (isBroken: (body: Json) => boolean, message: unknown, status = 400): Rule =>
  (body) =>
    isBroken(body) ? httpError(status, { object: "error", message, type: "invalid_request_error" }) : undefined

export const mistral: ReadonlyArray<Rule> = [
  mistralRule(
    holds('"reasoning_content"'),
    { detail: [{ type: "extra_forbidden", loc: ["reasoning_content"], msg: "Extra inputs are not permitted" }] },
    422
  ),
  mistralRule(
    (body) => "stream_options" in body,
    { detail: [{ type: "extra_forbidden", loc: ["stream_options"], msg: "Extra inputs are not permitted" }] },
    422
  ),
  mistralRule(
    (body) => repliesOf(body).some(({ content, tool_calls }) => !textOf(content).trim() && !tool_calls),
    "Assistant message must have either content or tool_calls, but not none."
  ),
  mistralRule(
    (body) => callsOf(body).some(({ id }) => !/^[a-zA-Z0-9]{9}$/.test(stringOf(id))),
    "Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9."
  ),
  mistralRule((body) => rolesOf(body).includes("tool user"), "Unexpected role 'user' after role 'tool'"),
  mistralRule((body) => rolesOf(body).endsWith("assistant"), "Expected last role User or Tool but got assistant")
]

/** A chat template that raises an exception, which llama.cpp reports as its own fault. */
export const alternatingRoles = rule(
  (body) => /user user|assistant assistant|^(system )?assistant/.test(rolesOf(body)),
  "Conversation roles must alternate user/assistant/user/assistant/...",
  500
)

export const deepSeek = rule(
  (body) => repliesOf(body).some(({ reasoning_content, tool_calls }) => tool_calls && !reasoning_content),
  "The `reasoning_content` in the thinking mode must be passed back to the API."
)

/** Gemini checks the first call of each step, and wraps its error in a list. */
export const gemini: Rule = (body) =>
  repliesOf(body).some(({ tool_calls }) => {
    const [first] = objectsOf(tool_calls)
    return first && !objectOf(objectOf(first.extra_content).google).thought_signature
  })
    ? httpError(400, [{ error: { code: 400, message: "Function call is missing a thought_signature." } }])
    : undefined

/** OpenRouter keeps its provider's own words apart from the message. */
export const throughGateway =
  (isBroken: (body: Json) => boolean, raw: string): Rule =>
  (body) =>
    isBroken(body)
      ? httpError(400, { error: { code: 400, message: "Provider returned error", metadata: { raw } } })
      : undefined
