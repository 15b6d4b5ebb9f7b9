/** The time that `--timeout` names. */
import * as Effect from "effect/Effect"
import { Mistake } from "./failure.ts"

const millisPer = new Map([
  ["ms", 1],
  ["", 1000],
  ["s", 1000],
  ["m", 60_000],
  ["h", 3_600_000]
])

/** In milliseconds. */
export const readTimeout = (text: string | undefined): Effect.Effect<number | undefined, Mistake> => {
  if (text === undefined) return Effect.undefined
  const [, amount, unit = ""] = /^(\d*\.?\d+) ?([a-z]*)$/.exec(text) ?? []
  const millis = Number(amount) * (millisPer.get(unit) ?? NaN)
  return millis > 0
    ? Effect.succeed(millis)
    : Effect.fail(new Mistake({ message: `--timeout takes a time above zero, such as 30, 30s or 5m, not "${text}"` }))
}
