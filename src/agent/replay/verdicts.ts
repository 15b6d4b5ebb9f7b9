/**
 * What became of each call at its gates. A call that has ended keeps its verdict, whatever has changed since: the model
 * has read it. One that has not is judged anew by each attempt at the run.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { digest } from "../../call/digest.ts"
import { currentFrame, type Frame } from "../../call/frame.ts"
import type { Gatekeeper } from "../../call/gatekeeper.ts"
import { approvalId } from "../../call/inputRequest.ts"
import { ToolError } from "../../call/ToolError.ts"
import { toJson } from "../../tool/result.ts"
import type { Journal } from "./journal.ts"

/** The note on a request that has been put to a person. It holds the digest of what they were asked to approve. */
export const askedNote = (requestId: string): string => `asked ${requestId}`

export const subjectDigest = (tool: string | undefined, input: unknown): string => digest([tool, input])

// Hand-written code may make another call at the same position when it runs again.
const verdictNote = ({ input, key, tool }: Frame): string => `verdict ${key} ${subjectDigest(tool, input)}`

/** A call that its gates let through: the last of its restarts to begin, and whether that one has ended. */
const isProgress = Schema.is(Schema.Struct({ restart: Schema.Natural, ended: Schema.Boolean }))

const progressOf = Effect.fnUntraced(function* (journal: Journal, call: Frame) {
  const known = yield* journal.get(verdictNote(call))
  return isProgress(known) ? known : { restart: 0, ended: false }
})

/** Notes that an attempt at the current call has ended, unless this is a replay and a later one has begun. */
export const noteEnded = Effect.fnUntraced(function* (journal: Journal) {
  const call = yield* currentFrame
  const { restart } = yield* progressOf(journal, call)
  if (call.restart >= restart) yield* journal.set(verdictNote(call), { restart: call.restart, ended: true })
})

export const noteRestarted = Effect.fnUntraced(function* (journal: Journal) {
  const call = yield* currentFrame
  const { ended, restart } = yield* progressOf(journal, call)
  if (ended) yield* journal.set(verdictNote(call), { restart: restart + 1, ended: false })
})

/** `refuse` ends the current call with an error, as a step whose new work is `keep`. */
export const gatekeeper = (
  journal: Journal,
  refuse: (error: ToolError, keep: Effect.Effect<void>) => Effect.Effect<never, ToolError>
): Gatekeeper =>
  Effect.fnUntraced(function* (admit, waive) {
    const call = yield* currentFrame
    const name = verdictNote(call)
    const verdict = yield* journal.get(name)
    if (isProgress(verdict) && verdict.ended) return yield* waive
    if (verdict !== undefined && !isProgress(verdict)) {
      return yield* refuse(yield* Effect.orDie(Schema.decodeUnknownEffect(ToolError)(verdict)), Effect.void)
    }
    const asked = yield* journal.get(askedNote(approvalId(call.tree.runId, call.key)))
    const wasAsked = asked !== undefined && asked === subjectDigest(call.tool, call.input)
    return yield* Effect.catch(admit(wasAsked), (error) =>
      refuse(error, journal.set(name, toJson(Schema.encodeSync(ToolError)(error))))
    )
  })
