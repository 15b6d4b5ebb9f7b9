/**
 * What only an agent's loop knows, added to the span that the loop runs in.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Tracer from "effect/Tracer"
import { nowFor, RecordContent } from "./span.ts"

const spanOf = (context: Context.Context<never>): Tracer.Span | undefined => {
  const span = Context.getOrUndefined(context, Tracer.ParentSpan)
  return span?._tag === "Span" ? span : undefined
}

/** The name differs from that of a `chat` span's cost, so that a sum over a trace counts each reply once. */
export const recordCost = ({ context }: Fiber.Fiber<unknown, unknown>, cost: number | undefined): void => {
  if (cost !== undefined) spanOf(context)?.attribute("troupe.usage.total_cost", cost)
}

interface CompactionAttributes {
  readonly summary: string
  readonly summarised: number
  readonly kept: number
}

/** Call it inside the compaction's recorded step, or a replay would record it again. */
export const recordCompaction = ({ kept, summarised, summary }: CompactionAttributes): Effect.Effect<void> =>
  Effect.withFiberSucceed((fiber) =>
    spanOf(fiber.context)?.event("troupe.compaction", nowFor(fiber.context), {
      "troupe.compaction.summarised": summarised,
      "troupe.compaction.kept": kept,
      ...(fiber.getRef(RecordContent) && { "troupe.compaction.summary": summary })
    })
  )
