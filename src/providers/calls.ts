/**
 * Puts a reply's calls together from the fragments of its stream.
 *
 * OpenAI sends each call once, under an index and an id of its own. Compatible servers leave out or change either, split
 * or repeat the name, and send arguments again. So fragments first form runs, and `relate` then says whether two runs
 * are one call or two. Where it cannot tell, the reply is ambiguous and none of its calls may run.
 */
import { isDeepStrictEqual } from "node:util"
import * as Arr from "effect/Array"
import * as Predicate from "effect/Predicate"
import type { ToolCall } from "../message/Message.ts"
import { parseJson } from "../schema/json.ts"

/** A piece of a call. Text that is absent is `""`. */
export interface Fragment<Source> extends ToolCall {
  /** Where the server put it, such as its index. */
  readonly slot: number | string | undefined
  /** The number of the chunk that it came in. */
  readonly chunk: number
  readonly source: Source
}

export interface Call<Source> extends ToolCall {
  /** Those of its fragments, in order. */
  readonly sources: ReadonlyArray<Source>
}

export interface Calls<Source> {
  readonly calls: ReadonlyArray<Call<Source>>
  readonly isAmbiguous: boolean
}

/** Fragments that surely belong to one call. */
type Run<Source = unknown> = Arr.NonEmptyArray<Fragment<Source>>

/** The object that some arguments hold, even if they are encoded twice. */
const objectIn = (text: string): object | undefined => {
  const value = parseJson(text)
  return Predicate.isString(value) ? objectIn(value) : Predicate.isObject(value) ? value : undefined
}

export const isWhole = (text: string): boolean => objectIn(text) !== undefined

const squeeze = (text: string): string => text.replace(/\s/g, "")

const opensObject = (text: string): boolean => /^\s*\{/.test(text)

/** The JSON objects of a text that holds nothing else, such as `{}{"a":1}`. Otherwise none. */
const objectsIn = (text: string): Array<string> => {
  if (isWhole(text)) return [text]
  const objects: Array<string> = []
  let [depth, start] = [0, 0]
  for (const { 0: token, index } of text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"?|[{}]/g)) {
    if (token === "{") depth++
    if (token === "}" && --depth === 0) objects.push(text.slice(start, (start = index + 1)))
  }
  return text.slice(start).trim() === "" && objects.every(isWhole) ? objects : []
}

/** Joins pieces of which some hold all the text so far, or come after a `{}` that only kept their place. */
const joinCumulative = (pieces: ReadonlyArray<string>): string =>
  pieces.reduce((text, piece) => {
    const restarts = opensObject(piece) && (squeeze(text) === "{}" || squeeze(piece).startsWith(squeeze(text)))
    return restarts ? piece : text + piece
  }, "")

/** The different whole arguments that pieces spell. A repeat is not another reading, and neither is a `{}` beside one. */
const readingsOf = (pieces: ReadonlyArray<string>): Array<string> => {
  const plain = objectsIn(pieces.join(""))
  const all = plain.length > 0 ? plain : objectsIn(joinCumulative(pieces))
  const filled = all.filter((text) => squeeze(text) !== "{}")
  return Arr.dedupeWith(filled.length > 0 ? filled : all, (a, b) => isDeepStrictEqual(objectIn(a), objectIn(b)))
}

const piecesOf = (...runs: Array<Run>): Array<string> => runs.flat().map((fragment) => fragment.arguments)

const idsOf = (run: Run): Array<string> => [...new Set(run.map(({ id }) => id).filter(Boolean))]

/** A name may be split, repeated, or sent longer each time. */
const nameOf = (run: Run): string =>
  run.reduce((name, piece) => (piece.name.startsWith(name) ? piece.name : name + piece.name), "")

const isBlank = (run: Run): boolean => piecesOf(run).every((piece) => piece.trim() === "")

const isComplete = (...runs: Array<Run>): boolean => readingsOf(piecesOf(...runs)).length > 0

const isStreamed = (run: Run): boolean => piecesOf(run).some((piece) => piece.trim() !== "" && !isWhole(piece))

/** Whether two runs give one set of arguments between them. */
const agree = (earlier: Run, later: Run): boolean =>
  readingsOf(piecesOf(earlier, later)).length === 1 || piecesOf(earlier).join("") === piecesOf(later).join("")

const shareId = (earlier: Run, later: Run): boolean => Arr.intersection(idsOf(earlier), idsOf(later)).length > 0

const shareSlot = ([{ slot }]: Run, [later]: Run): boolean =>
  slot === later.slot || slot === undefined || later.slot === undefined

/** Whether a fragment may begin another call than the one that `run` holds. Only one with a name may. */
const begins = (run: Run, fragment: Fragment<unknown>, offered: ReadonlyArray<string>): boolean => {
  const repeatsStart = fragment.name === run[0].name && (fragment.id === "" || fragment.id === run[0].id)
  if (fragment.name === "" || (repeatsStart && !opensObject(fragment.arguments))) return false
  const [name, ids] = [nameOf(run), idsOf(run)]
  if (name === "") return false
  if (opensObject(fragment.arguments) && isComplete(run)) return true
  const hasNewId = fragment.id !== "" && ids.length > 0 && !ids.includes(fragment.id)
  if (fragment.name === name) return hasNewId
  const longer = nameOf([...run, fragment])
  const growsIntoTool = offered.some((tool) => tool.startsWith(longer))
  if (offered.includes(fragment.name) && offered.includes(name)) return !(growsIntoTool && ids.includes(fragment.id))
  return hasNewId ? offered.includes(name) || !growsIntoTool : offered.includes(fragment.name) && !growsIntoTool
}

const toRuns = <Source>(
  fragments: ReadonlyArray<Fragment<Source>>,
  offered: ReadonlyArray<string>
): Array<Run<Source>> => {
  const runs: Array<Run<Source>> = []
  for (const fragment of fragments) {
    const near = runs.filter((run) => shareSlot(run, [fragment]))
    const run = (fragment.id && near.findLast((run) => run.some(({ id }) => id === fragment.id))) || near.at(-1)
    if (run === undefined || begins(run, fragment, offered)) runs.push([fragment])
    else run.push(fragment)
  }
  return runs
}

/** The earlier run that `later` could repeat or continue. */
const counterpart = <R extends Run>(earlier: ReadonlyArray<R>, later: Run): R | undefined => {
  const near = earlier.filter((run) => shareSlot(run, later))
  const repeats = (run: Run): boolean => nameOf(run) === nameOf(later) && (agree(run, later) || goesOn(run, later))
  return (
    near.findLast((run) => shareId(run, later)) ??
    earlier.findLast((run) => shareId(run, later) && repeats(run)) ??
    (idsOf(later).length === 0 ? near.findLast(repeats) : undefined) ??
    near.at(-1) ??
    (nameOf(later) === "" ? earlier.at(-1) : undefined)
  )
}

/** Whether `later` carries on with arguments that `earlier` left unfinished. */
const goesOn = (earlier: Run, later: Run): boolean => {
  if (isComplete(earlier) || isBlank(later)) return false
  return !isComplete(later) || (isBlank(earlier) ? isStreamed(later) : isComplete(earlier, later))
}

/** Whether a run and its counterpart are one call or two. */
const relate = (earlier: Run, later: Run): "one" | "two" | "unclear" => {
  const [ids, laterIds] = [idsOf(earlier), idsOf(later)]
  const hasSameId = shareId(earlier, later)
  const hasOtherId = !hasSameId && ids.length > 0 && laterIds.length > 0
  const inOneChunk = earlier[0].chunk === later[0].chunk

  if (nameOf(later) === "") {
    if (isBlank(later)) return "one"
    return hasOtherId ? "two" : !isComplete(earlier) || agree(earlier, later) ? "one" : "unclear"
  }
  if (nameOf(later) !== nameOf(earlier)) return hasSameId && !inOneChunk ? "unclear" : "two"
  if (hasSameId) return agree(earlier, later) || goesOn(earlier, later) ? "one" : inOneChunk ? "two" : "unclear"
  if (inOneChunk) return "two"
  if (!hasOtherId) {
    if (!agree(earlier, later)) return "two"
    return ids.length + laterIds.length > 0 || isStreamed(earlier) !== isStreamed(later) ? "one" : "unclear"
  }
  // With no index, the ids are all that tells calls apart.
  if (later[0].slot === undefined && isBlank(earlier)) return "two"
  if (goesOn(earlier, later) || (ids.length > 1 && isBlank(later))) return "one"
  const mayBeResent = isStreamed(earlier) && !isStreamed(later) && agree(earlier, later)
  return mayBeResent || isBlank(earlier) !== isBlank(later) ? "unclear" : "two"
}

/** `offered` holds the names of the request's tools. Broken arguments stay as they were written. */
export const assemble = <Source>(
  fragments: ReadonlyArray<Fragment<Source>>,
  offered: ReadonlyArray<string>
): Calls<Source> => {
  const runs: Array<Run<Source>> = []
  let isAmbiguous = false
  for (const run of toRuns(fragments, offered)) {
    const earlier = counterpart(runs, run)
    const relation = earlier && relate(earlier, run)
    isAmbiguous ||= relation === "unclear"
    if (earlier && relation === "one") for (const fragment of run) earlier.push(fragment)
    else runs.push(run)
  }
  const calls = runs.map((run) => {
    const [reading, ...others] = readingsOf(piecesOf(run))
    isAmbiguous ||= others.length > 0
    const text = reading !== undefined && others.length === 0 ? reading : piecesOf(run).join("")
    return { id: idsOf(run)[0] ?? "", name: nameOf(run), arguments: text, sources: run.map(({ source }) => source) }
  })
  return { calls, isAmbiguous }
}

/**
 * Joins the calls of a stream with the list of them that its end gave, if it gave one. Either may lack the arguments.
 * A streamed call that the list has no place for makes the reply ambiguous.
 */
export const reconcile = <Source>(streamed: Calls<Source>, listed: Calls<Source>): Calls<Source> => {
  if (listed.calls.length === 0) return streamed
  const left = [...streamed.calls]
  const calls = listed.calls.map((call) => {
    const readings = (other: ToolCall) => readingsOf([call.arguments, other.arguments].filter(isWhole))
    const fits = (other: ToolCall): boolean => other.name === call.name && readings(other).length <= 1
    const twin = left.find((other) => other.id === call.id && fits(other)) ?? left.find(fits)
    if (twin === undefined) return call
    left.splice(left.indexOf(twin), 1)
    const [text = call.arguments] = isWhole(call.arguments) ? readings(twin) : [call.arguments || twin.arguments]
    // A placeholder must not stand in for arguments that came broken.
    const isLost = squeeze(text) === "{}" && twin.arguments.trim() !== ""
    return {
      ...call,
      id: call.id || twin.id,
      arguments: isLost ? twin.arguments : text,
      sources: [...twin.sources, ...call.sources]
    }
  })
  return { calls, isAmbiguous: listed.isAmbiguous || left.length > 0 }
}
