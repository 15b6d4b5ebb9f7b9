import * as Duration from "effect/Duration"
import * as Formatter from "effect/Formatter"
import * as Option from "effect/Option"

/** Reads a time limit as milliseconds, `Infinity` included. A bad one is a mistake in the program, so it throws. */
export const toMillis = (option: string, input: Duration.Input): number => {
  const duration = Number.isNaN(input) ? Option.none() : Duration.fromInput(input)
  if (Option.isSome(duration) && !Duration.isNegative(duration.value)) return Duration.toMillis(duration.value)
  throw new RangeError(`${option} must be a duration such as 5000 or "5 seconds", not ${Formatter.format(input)}`)
}

/** Checks a limit on a count, which may be `Infinity`. */
export const toCount = (option: string, input: number, least = 1): number => {
  if (input >= least && (Number.isInteger(input) || input === Infinity)) return input
  throw new RangeError(`${option} must be a whole number of at least ${least}, not ${Formatter.format(input)}`)
}
