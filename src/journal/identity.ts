/**
 * Gives the calls and questions of hand-written code the same keys in every replay, in whatever order they start.
 *
 * An identity is the code that makes the call (a step's work, or the middleware around it), a digest of what is
 * called with which input, and how many equal calls came before it. A note maps each identity to its position. A new
 * identity takes the lowest position that is free, so the first attempt has the keys of a plain run.
 */
import * as Predicate from "effect/Predicate"
import type { CallIdentity } from "../call/journal.ts"
import * as Key from "../call/key.ts"
import type { Step } from "../call/step.ts"
import type { InputRequest } from "../message/inputRequest.ts"
import type { Format1 } from "./format1.ts"
import type { Records } from "./records.ts"

/** A digest of a call, or of what a person is asked to approve. */
export const callDigest = (tool: string | undefined, input: unknown): string => Key.digest([tool, input])

/** An approval holds for one call, whereas a question may be worded anew. */
export const subjectOf = (request: InputRequest): string | null =>
  request.kind === "approval" ? callDigest(request.tool, request.input) : null

export const isCall = ({ kind }: Pick<Step, "kind">): boolean => kind === "tool" || kind === "agent"

/** What a step is. New instructions, models and tools leave it the same; another call at the same key does not. */
export const signatureOf = (step: NonNullable<CallIdentity["step"]>): string => {
  const { agentId, input, kind, name } = step
  // The input of an input step is its request.
  const subject = isCall(step) ? input : kind === "input" ? subjectOf(input as InputRequest) : null
  return Key.digest([kind, agentId, kind === "model" ? "" : name, subject])
}

/** The digest by which a call is known. JSON would write every `Set` and `Map` alike, so their members are added. */
const identityDigest = ({ extras, input, name }: CallIdentity): string =>
  Key.digest([name, input, extras], (value) => (value instanceof Set || value instanceof Map ? [...value] : value))

/**
 * Code that makes calls and asks questions. A replay runs it again as a whole or not at all, so each caller counts its
 * own: the middleware around a new step must not be given the answers of the middleware around a finished one.
 */
export interface Caller {
  /** The key that its calls and questions stand under. */
  readonly call: string
  /** The step that it belongs to. */
  readonly step: string
  /** Its name in the notes. */
  readonly name: string
}

export const workOf = (call: Key.Restart): Caller => ({ call: call.key, step: Key.step(call), name: Key.step(call) })

export const middlewareOf = (call: string, step: string): Caller => ({ call, step, name: `${step}+${call}` })

/** A question with an `id` is `named`. An `unknown` position was used before format 2, by something that has ended. */
type Kind = "call" | "question" | "named" | "unknown"

/** A question's note also holds the position of the question that its fiber had asked last, if there was one. */
type Note = number | readonly [position: number, after: number]

interface StoredQuestion {
  readonly note: string
  readonly after: number | undefined
}

/** One caller's questions that have no id. */
interface Questions {
  /** Those of earlier attempts that this attempt has not asked yet, by position. */
  readonly unasked: Map<number, StoredQuestion>
  /** The position of each fiber's latest question. */
  readonly latest: Map<number, number>
  /** The digests of those that wait to be matched by a guess. */
  readonly undecided: Array<string>
}

const notePattern = /^position (?<name>(?<step>(?<own>[^!+ ]+)[^+ ]*)(\+(?<host>\S+))?) (?<kind>\w+) /

const readNote = (note: unknown): ReadonlyArray<number> => [note].flat().filter(Predicate.isNumber)

const getOrAdd = <V>(map: Map<string, V>, key: string, make: () => V): V => {
  const known = map.get(key) ?? make()
  map.set(key, known)
  return known
}

export class Positions {
  private readonly records: Records
  private readonly format1: Format1 | undefined
  private readonly occurrences = new Map<string, number>()
  /** The keys of all that each step and its middleware have made, in any attempt at the run. */
  private readonly byStep = new Map<string, Set<string>>()
  private readonly byCaller = new Map<string, Questions>()
  /** By call, since all the restarts of a call number their children together. */
  private readonly byCall = new Map<string, { readonly taken: Set<number>; lowestFree: number }>()

  constructor(records: Records, format1: Format1 | undefined) {
    this.records = records
    this.format1 = format1
    for (const [note, value] of records.notes) {
      const { host, kind, name, own, step } = notePattern.exec(note)?.groups ?? {}
      if (name === undefined || step === undefined || own === undefined) continue
      const [position, after] = readNote(value)
      if (position === undefined) continue
      const caller = { call: host ?? own, step, name }
      this.take(caller, position)
      if (kind === "question") this.questions(caller).unasked.set(position, { note, after })
    }
  }

  private questions({ name }: Caller): Questions {
    return getOrAdd(this.byCaller, name, () => ({ unasked: new Map(), latest: new Map(), undecided: [] }))
  }

  private numbering(call: string): { readonly taken: Set<number>; lowestFree: number } {
    return getOrAdd(this.byCall, call, () => ({ taken: new Set(), lowestFree: 0 }))
  }

  private take({ call, step }: Caller, position: number): string {
    const key = Key.child(call, position)
    this.numbering(call).taken.add(position)
    getOrAdd(this.byStep, step, () => new Set()).add(key)
    return key
  }

  /** The name of the note for the caller's next call or question with this digest. */
  private identify(caller: Caller, kind: Kind, digest: string): string {
    const subject = `position ${caller.name} ${kind} ${digest}`
    const occurrence = this.occurrences.get(subject) ?? 0
    this.occurrences.set(subject, occurrence + 1)
    return `${subject} ${occurrence}`
  }

  private stored(note: string): number | undefined {
    return readNote(this.records.notes.get(note))[0]
  }

  /** The positions that format 1 had used and that no identity has taken since, lowest first. */
  private imported(call: string): ReturnType<Format1["positionsUnder"]> {
    const { taken } = this.numbering(call)
    return this.format1?.positionsUnder(call).filter(({ position }) => !taken.has(position)) ?? []
  }

  private lowestFree(call: string): number {
    const numbering = this.numbering(call)
    const reserved = new Set(this.imported(call).map(({ position }) => position))
    while (numbering.taken.has(numbering.lowestFree) || reserved.has(numbering.lowestFree)) numbering.lowestFree++
    return numbering.lowestFree
  }

  private assign(caller: Caller, note: string, position: number, after?: number): string {
    const value: Note = after === undefined ? position : [position, after]
    if (this.stored(note) !== position) this.records.setNote(note, value)
    return this.take(caller, position)
  }

  ofCall(caller: Caller, call: CallIdentity): string {
    const note = this.identify(caller, "call", identityDigest(call))
    const position = this.stored(note) ?? this.importedCall(caller, call) ?? this.lowestFree(caller.call)
    return this.assign(caller, note, position)
  }

  private importedCall(caller: Caller, { input, isRun, name, step }: CallIdentity): number | undefined {
    if (this.format1 === undefined) return undefined
    const digests = this.format1.digestsOfCall(callDigest(name, input), step && signatureOf(step))
    const imported = this.imported(caller.call)
    const match = imported.find(({ digest }) => digests.includes(digest))
    return (match ?? imported.find(({ kind }) => kind === "run" && isRun))?.position
  }

  ofNamedQuestion(caller: Caller, id: string): string {
    const note = this.identify(caller, "named", Key.digest(id))
    return this.assign(caller, note, this.stored(note) ?? this.lowestFree(caller.call))
  }

  /**
   * A text that matches no stored question may be a stored one reworded, so it takes the oldest that this attempt has
   * not asked. That is a guess, which the caller should put off until the other questions have been asked.
   *
   * A question that follows another in one fiber can only be a stored one that followed the same question. Any other
   * belongs to a fiber that is still on its way.
   */
  ofQuestion(caller: Caller, text: string, fiberId: number): string | { readonly guess: () => string } {
    const digest = Key.digest(text)
    const note = this.identify(caller, "question", digest)
    const { latest, unasked, undecided } = this.questions(caller)
    const after = latest.get(fiberId)
    const assign = (position: number): string => {
      const replaced = unasked.get(position)?.note
      if (replaced !== undefined && replaced !== note && this.stored(replaced) === position) {
        this.records.setNote(replaced, undefined)
      }
      unasked.delete(position)
      latest.set(fiberId, position)
      return this.assign(caller, note, position, after)
    }
    const stored = this.stored(note)
    if (stored !== undefined && unasked.has(stored)) return assign(stored)

    const imported = () => this.imported(caller.call).filter(({ kind }) => kind === "question")
    const sameText = (): number | undefined => imported().find((old) => old.digest === digest)?.position
    // A state of format 1 has the text of its pending questions only, so an answered one may have had this text too.
    const match = sameText()
    if (match !== undefined && !imported().some((old) => old.position < match && old.digest === ""))
      return assign(match)

    const oldest = (): number | undefined => {
      const fitting = [...unasked].flatMap(([at, old]) => (after === undefined || old.after === after ? [at] : []))
      const candidates = [...fitting, ...imported().map(({ position }) => position)]
      return candidates.length === 0 ? undefined : candidates.reduce((a, b) => Math.min(a, b))
    }
    if (oldest() === undefined) return assign(this.lowestFree(caller.call))
    undecided.push(digest)
    const guess = (): string => {
      undecided.splice(undecided.indexOf(digest), 1)
      const hasRival = undecided.some((other) => other !== digest)
      return assign((hasRival ? sameText() : undefined) ?? oldest() ?? this.lowestFree(caller.call))
    }
    return { guess }
  }

  /** Keeps the next restart of a call from the positions that a step of format 1 had used up. */
  useUp(caller: Caller, count: number): void {
    for (let position = 0; position < count; position++) {
      if (this.numbering(caller.call).taken.has(position)) continue
      this.assign(caller, this.identify(caller, "unknown", "-"), position)
    }
  }

  /** How many positions all the restarts of a call have taken. */
  countUnder(call: string): number {
    return this.byCall.get(call)?.taken.size ?? 0
  }

  /** The keys of the calls and questions that a step, or the middleware around it, has made. */
  keysUnder(step: string): ReadonlyArray<string> {
    return [...(this.byStep.get(step) ?? [])]
  }
}
