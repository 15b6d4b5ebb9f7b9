/**
 * Reads what a journal of format 1 held. An import only copies it into notes, and a replay upgrades each step as it
 * reaches it, because a database of format 1 knows its steps only by digests of their names.
 *
 * A step's name was its key. Inside a hand-written tool a digest followed, of its signature and of a model's prompt.
 *
 * | Note | Holds |
 * | --- | --- |
 * | `format1` | Where the run came from: `"state"` or `"database"` |
 * | `step <name>` | A finished step. For a database, `<name>` is a digest of the name. |
 * | `claim <name>` | That a call had begun: `true` while it may be acting, `false` while it waits |
 * | `saved <name>`, `spent <name>` | A remote call's task id, and its usage so far |
 * | `verdict <key> <digest of the call>` | The call's refusal, or its last restart and whether that one has ended |
 * | `asked <request id>` | The digest of the call to approve, or `{ question }`, or `null` for an unknown question |
 */
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type { Frame } from "../call/frame.ts"
import * as Key from "../call/key.ts"
import type { Step } from "../call/step.ts"
import { ToolError } from "../errors/ToolError.ts"
import type { InputRequest } from "../message/inputRequest.ts"
import { Usage } from "../message/usage.ts"
import { wasEmitted } from "./events.ts"
import type { Records, StepRecord } from "./records.ts"

/** A finished step. Its result is from before any middleware. */
export const Entry = Schema.Struct({
  /** Its signature. */
  of: Schema.String,
  ok: Schema.Boolean,
  value: Schema.Json,
  /** What a call had spent, with all that is below it. */
  usage: Schema.optionalKey(Usage),
  /** How many positions had been taken under its call, by all restarts so far. */
  children: Schema.optionalKey(Schema.Natural),
  order: Schema.optionalKey(Schema.Natural)
})
export type Entry = typeof Entry.Type

/** Set until a replay has gone over an imported database's run. Before that, the run's messages are not stored. */
export const unreplayedNote = "format1 unreplayed"

/** The notes that an import adds to those that a run has, or puts in their place. */
export const importedNotes = (
  source: "state" | "database",
  entries: Iterable<readonly [name: string, Entry]>,
  requests: ReadonlyArray<InputRequest>
): Array<readonly [name: string, Schema.Json]> => [
  ["format1", source],
  ...(source === "database" ? [[unreplayedNote, true] as const] : []),
  ...Array.from(entries, ([name, entry]) => [`step ${name}`, entry] as const),
  ...requests.flatMap(({ id, kind, question }) => (kind === "question" ? [[`asked ${id}`, { question }] as const] : []))
]

const isEntry = Schema.is(Entry)
const isUsage = Schema.is(Usage)
const isSaved = Schema.is(Schema.Struct({ taskId: Schema.String }))
const isQuestion = Schema.is(Schema.Struct({ question: Schema.String }))
const isProgress = Schema.is(Schema.Struct({ restart: Schema.Natural, ended: Schema.Boolean }))
const readRefusal = Schema.decodeUnknownOption(ToolError)

/** A position that hand-written code had used, with one of the digests that say for what, or `""` if none is known. */
interface UsedPosition {
  readonly position: number
  readonly digest: string
  /** A nested run that had not ended has no note of its own. It shows only by the notes below it. */
  readonly kind: "call" | "question" | "run"
}

/** The key and the digest of the call or question that a note tells of. */
const subjectOfNote = (name: string, value: Schema.Json): { key: string } & Omit<UsedPosition, "position"> => {
  const [kind, first = "", digest = ""] = name.split(" ")
  if (kind === "verdict" || kind === "claim") return { key: first, digest, kind: "call" }
  if (kind !== "asked") return { key: "", digest, kind: "call" }
  const key = Key.ofRequest(first)
  if (Predicate.isString(value)) return { key: Key.callOf(key), digest: value, kind: "call" }
  return { key, digest: isQuestion(value) ? Key.digest(value.question) : "", kind: "question" }
}

export class Format1 {
  /** A state also holds its run's total, so there the usage of its steps has been counted already. */
  readonly isState: boolean
  /** The order of the step that finished last. */
  readonly lastOrder: number = 0
  private readonly records: Records
  private readonly positions = new Map<string, Array<UsedPosition>>()

  private constructor(records: Records) {
    this.records = records
    this.isState = records.notes.get("format1") === "state"
    const [noted, above] = [new Set<string>(), new Set<string>()]
    for (const [name, value] of records.notes) {
      if (name.startsWith("step ") && isEntry(value)) this.lastOrder = Math.max(this.lastOrder, value.order ?? 0)
      const { key, ...subject } = subjectOfNote(name, value)
      this.use(key, subject)
      noted.add(key)
      for (const call of Key.enclosingCalls(key)) above.add(call)
    }
    for (const key of above) if (!noted.has(key)) this.use(key, { digest: "", kind: "run" })
    for (const siblings of this.positions.values()) siblings.sort((a, b) => a.position - b.position)
  }

  private use(key: string, subject: Omit<UsedPosition, "position">): void {
    const position = Key.positionOf(key)
    if (position === undefined) return
    const siblings = this.positions.get(Key.parentOf(key)) ?? []
    siblings.push({ position, ...subject })
    this.positions.set(Key.parentOf(key), siblings)
  }

  /** Nothing for a run that began in a later format. */
  static of(records: Records): Format1 | undefined {
    return records.notes.has("format1") ? new Format1(records) : undefined
  }

  /** The ids of an imported run's events cover these names, so the run keeps them for that to its end. */
  nameOf({ input, key, kind }: Step<unknown, unknown>, signature: string, isNested: boolean): string {
    return isNested ? `${key} ${Key.digest([signature, kind === "model" ? input : null])}` : key
  }

  /** Whether a step outside any hand-written tool has finished. */
  hasStep(key: string): boolean {
    return this.records.notes.has(`step ${this.isState ? key : Key.digest(key)}`)
  }

  /** A finished step, and the name of the note that holds it. `emitter` names the recorded step around it, if any. */
  finished(
    step: Step<unknown, unknown>,
    { name, signature }: { readonly name: string; readonly signature: string },
    emitter: string | undefined
  ): { note: string; entry: Entry } | undefined {
    const { notes } = this.records
    const exact = `step ${this.isState ? name : Key.digest(name)}`
    const hasPromptInName = step.kind === "model" && emitter !== undefined
    const note = notes.has(exact) || !hasPromptInName ? exact : this.underOtherPrompt(step.key, signature, emitter)
    const entry = note === undefined ? undefined : notes.get(note)
    return note !== undefined && isEntry(entry) ? { note, entry } : undefined
  }

  /** Removes an upgraded step's note. A state's notes show their keys, so there the steps inside it go too. */
  drop(note: string, step: string): void {
    const { notes } = this.records
    this.records.setNote(note, undefined)
    // The restarts of a call share its key, and a later one may not have finished.
    if (!this.isState || this.positionsUnder(step).length === 0 || notes.has(`step ${Key.restartDecision(step, 1)}`))
      return
    for (const name of notes.keys()) if (name.startsWith(`step ${step}/`)) this.records.setNote(name, undefined)
  }

  /** Finds a nested model step whose agent's instructions have changed, if only one note can be meant. */
  private underOtherPrompt(key: string, signature: string, emitter: string): string | undefined {
    const replies = [...this.records.notes]
      .flatMap(([note, entry]) => {
        if (!note.startsWith("step ") || !isEntry(entry)) return []
        const mayBe = this.isState ? note.startsWith(`step ${key} `) : entry.of === signature
        return mayBe ? [{ note, order: entry.order ?? 0 }] : []
      })
      .sort((a, b) => a.order - b.order)
    if (this.isState) return replies.length === 1 ? replies[0]?.note : undefined

    // A database hides the keys, but its events show how many steps this run had answered from `key` on. If its agent
    // has just as many replies left, they are those steps', in order.
    const wasAnswered = (step: string): boolean =>
      wasEmitted(this.records, "StepFinished", step, emitter) ||
      wasEmitted(this.records, "ToolStarted", Key.modelCall(step, 0), emitter)
    let answered = 0
    for (let step = key; wasAnswered(step); step = Key.nextModelStep(step)) answered++
    return replies.length === answered ? replies[0]?.note : undefined
  }

  /** A call that had begun and not finished. `retry` is the number that its remote task, if any, was started under. */
  unfinished(name: string, agentId: string, retry: number): Omit<StepRecord, "signature"> | undefined {
    const [claim, saved, spent] = ["claim", "saved", "spent"].map((kind) => this.records.notes.get(`${kind} ${name}`))
    if (claim === undefined) return undefined
    const usage = isUsage(spent) && { usage: spent }
    return {
      state: claim === true ? "started" : "waiting",
      ...usage,
      ...(isSaved(saved) && { remote: { agentId, retry, taskId: saved.taskId, ...usage } })
    }
  }

  /** The ids of the remote tasks that format 1 had begun, and whose steps no replay has reached. */
  unreachedTasks(): ReadonlyArray<string> {
    const { notes, steps } = this.records
    return [...notes].flatMap(([note, saved]) => {
      if (!note.startsWith("saved ") || !isSaved(saved)) return []
      const name = note.slice("saved ".length)
      const [key = ""] = name.split(" ")
      return steps.has(key) || notes.has(`step ${Key.digest(name)}`) ? [] : [saved.taskId]
    })
  }

  private verdict({ input, key, tool }: Frame): Schema.Json | undefined {
    return this.records.notes.get(`verdict ${key} ${Key.digest([tool, input])}`)
  }

  refusal(call: Frame): ToolError | undefined {
    return Option.getOrUndefined(readRefusal(this.verdict(call)))
  }

  /** The last restart of a call to have begun, and whether it had ended. */
  progress(call: Frame): { readonly restart: number; readonly ended: boolean } | undefined {
    const verdict = this.verdict(call)
    return isProgress(verdict) ? verdict : undefined
  }

  /** The digest of what a person was asked to approve. It is of the input as it was sent, before any `resolve`. */
  approval(requestId: string): Schema.Json | undefined {
    return this.records.notes.get(`asked ${requestId}`)
  }

  /** Lowest first. A position may be listed more than once. */
  positionsUnder(call: string): ReadonlyArray<UsedPosition> {
    return this.positions.get(call) ?? []
  }

  /** The digests under which the notes may know a call: that of `verdict` and `asked`, and that of `claim`. */
  digestsOfCall(callDigest: string, signature: string | undefined): ReadonlyArray<string> {
    return signature === undefined ? [callDigest] : [callDigest, Key.digest([signature, null])]
  }
}
