/**
 * Turns a card's bytes or text into JSON, whichever editor or shell wrote them.
 */
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { maxDepth } from "../../schema/json.ts"
import { nestsDeeperThan } from "../depth.ts"
import type { Read } from "./fields.ts"

/** JSON starts with an ASCII character, so UTF-16 shows even without its byte-order mark. */
export const decode = (bytes: Uint8Array): string => {
  const [first, second] = bytes
  if ((first === 0xff && second === 0xfe) || second === 0) return new TextDecoder("utf-16le").decode(bytes)
  if ((first === 0xfe && second === 0xff) || first === 0) return new TextDecoder("utf-16be").decode(bytes)
  return new TextDecoder().decode(bytes)
}

export const tooDeep = `it nests deeper than ${maxDepth} levels`

/** Takes UTF-8 and UTF-16, with or without a byte-order mark. The failure says what is wrong. */
export const parseCard = (source: Uint8Array | string): Read<unknown> => {
  const json = (Predicate.isString(source) ? source : decode(source)).trim()
  if (json === "") return Result.fail("it is empty")
  if (json.startsWith("<")) return Result.fail("it is not JSON but HTML or XML")
  return Result.try({
    try: (): unknown => JSON.parse(json),
    catch: (thrown) => `it is not JSON (${thrown instanceof Error ? thrown.message : String(thrown)})`
  }).pipe(Result.flatMap((card) => (nestsDeeperThan(maxDepth, card) ? Result.fail(tooDeep) : Result.succeed(card))))
}
