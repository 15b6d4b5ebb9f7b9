/**
 * Gives the calls and questions of hand-written code the same keys in every replay, in whatever order they start.
 *
 * An identity is the step that makes the call (its key and restart), a digest of what is called with which input, and
 * how many equal calls came before it. A note maps each identity to its position. A new identity takes the lowest
 * position that is free, so the first attempt has the keys of a plain run.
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

/** A question with an `id` is `named`. An `unknown` position was used before format 2, by something that has ended. */
type Kind = "call" | "question" | "named" | "unknown"

interface Identity {
  readonly kind: Kind
  /** The name of its note. */
  readonly name: string
}

/** What one step of hand-written code has made. */
interface Children {
  /** Every position, in any attempt at the run. */
  readonly positions: Set<number>
  /** The positions of the questions with no id that this attempt has not asked yet. */
  readonly unasked: Set<number>
}

const notePattern = /^position (?<step>(?<call>[^! ]+)\S*) (?<kind>\w+) /

export class Positions {
  private readonly records: Records
  private readonly format1: Format1 | undefined
  private readonly occurrences = new Map<string, number>()
  private readonly byStep = new Map<string, Children>()
  /** By call, since all the restarts of a call number their children together. */
  private readonly byCall = new Map<string, { readonly taken: Set<number>; lowestFree: number }>()

  constructor(records: Records, format1: Format1 | undefined) {
    this.records = records
    this.format1 = format1
    for (const [name, position] of records.notes) {
      const { call, kind, step } = notePattern.exec(name)?.groups ?? {}
      if (call === undefined || step === undefined || !Predicate.isNumber(position)) continue
      this.numbering(call).taken.add(position)
      this.children(step).positions.add(position)
      if (kind === "question") this.children(step).unasked.add(position)
    }
  }

  private children(step: string): Children {
    const known = this.byStep.get(step) ?? { positions: new Set(), unasked: new Set() }
    this.byStep.set(step, known)
    return known
  }

  private numbering(call: string): { readonly taken: Set<number>; lowestFree: number } {
    const known = this.byCall.get(call) ?? { taken: new Set(), lowestFree: 0 }
    this.byCall.set(call, known)
    return known
  }

  private identify(parent: Key.Restart, kind: Kind, digest: string): Identity {
    const subject = `position ${Key.step(parent)} ${kind} ${digest}`
    const occurrence = this.occurrences.get(subject) ?? 0
    this.occurrences.set(subject, occurrence + 1)
    return { kind, name: `${subject} ${occurrence}` }
  }

  private stored({ name }: Identity): number | undefined {
    const position = this.records.notes.get(name)
    return Predicate.isNumber(position) ? position : undefined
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

  private assign(parent: Key.Restart, { name }: Identity, position: number): string {
    const { positions, unasked } = this.children(Key.step(parent))
    positions.add(position)
    unasked.delete(position)
    this.numbering(parent.key).taken.add(position)
    this.records.setNote(name, position)
    return Key.child(parent.key, position)
  }

  ofCall(parent: Key.Restart, { extras, input, name, step }: CallIdentity): string {
    const digest = callDigest(name, input)
    const identity = this.identify(parent, "call", extras.length === 0 ? digest : Key.digest([digest, extras]))
    const digests = this.format1?.digestsOfCall(digest, step && signatureOf(step)) ?? []
    const position =
      this.stored(identity) ??
      this.imported(parent.key).find((old) => digests.includes(old.digest))?.position ??
      this.lowestFree(parent.key)
    return this.assign(parent, identity, position)
  }

  ofNamedQuestion(parent: Key.Restart, id: string): string {
    const identity = this.identify(parent, "named", Key.digest(id))
    return this.assign(parent, identity, this.stored(identity) ?? this.lowestFree(parent.key))
  }

  /**
   * A text that matches no stored question may be a stored one reworded, so it takes the oldest that this attempt has
   * not asked. That is a guess, which the caller should put off until the other questions have been asked.
   */
  ofQuestion(parent: Key.Restart, text: string): string | { readonly guess: () => string } {
    const digest = Key.digest(text)
    const identity = this.identify(parent, "question", digest)
    const { unasked } = this.children(Key.step(parent))
    const stored = this.stored(identity)
    const match =
      stored !== undefined && unasked.has(stored)
        ? stored
        : this.imported(parent.key).find((old) => old.digest === digest)?.position
    if (match !== undefined) return this.assign(parent, identity, match)

    const candidates = (): ReadonlyArray<number> => [
      ...unasked,
      ...this.imported(parent.key).flatMap(({ isQuestion, position }) => (isQuestion ? [position] : []))
    ]
    const guess = (): string => {
      const left = candidates()
      return this.assign(parent, identity, left.length > 0 ? Math.min(...left) : this.lowestFree(parent.key))
    }
    return candidates().length > 0 ? { guess } : guess()
  }

  /** Keeps the next restart of a call from the positions that a step of format 1 had used up. */
  useUp(parent: Key.Restart, count: number): void {
    for (let position = 0; position < count; position++) {
      if (this.numbering(parent.key).taken.has(position)) continue
      this.assign(parent, this.identify(parent, "unknown", "-"), position)
    }
  }

  /** How many positions all the restarts of a call have taken. */
  countUnder(call: string): number {
    return this.byCall.get(call)?.taken.size ?? 0
  }

  /** The keys of the calls and questions that a step has made. */
  keysUnder(parent: Key.Restart): ReadonlyArray<string> {
    return Array.from(this.byStep.get(Key.step(parent))?.positions ?? [], (position) => Key.child(parent.key, position))
  }
}
