/**
 * The flags and arguments that several commands share.
 */
import * as Argument from "effect/cli/Argument"
import * as Flag from "effect/cli/Flag"
import * as Option from "effect/Option"

/** A flag that is off unless it is given. */
export const toggle = (name: string, description: string): Flag.Flag<boolean> =>
  Flag.Boolean(name).pipe(Flag.withDescription(description), Flag.withDefault(false))

/** A flag that is `undefined` unless it is given. */
export const optional = <A>(flag: Flag.Flag<A>, description: string): Flag.Flag<A | undefined> =>
  flag.pipe(Flag.withDescription(description), Flag.optional, Flag.map(Option.getOrUndefined))

/** `what` completes "The time for". The command reads the text with `readTimeout`. */
export const timeout = (what: string, byDefault: string): Flag.Flag<string | undefined> =>
  optional(Flag.String("timeout"), `The time for ${what}, such as 90s or 5m; the default is ${byDefault}`)

export const json: Flag.Flag<boolean> = toggle("json", "Print the result as JSON")

export const headers: Flag.Flag<ReadonlyArray<string>> = Flag.String("header").pipe(
  Flag.withAlias("H"),
  Flag.withDescription('Send "Name: value" to each agent named here; may be repeated'),
  Flag.atLeast(0)
)

export const source: Argument.Argument<string> = Argument.String("agent").pipe(
  Argument.withDescription("An address, such as a2a://localhost:50055, or a card file")
)

export const sources: Argument.Argument<ReadonlyArray<string>> = Argument.atLeast(source, 1)
