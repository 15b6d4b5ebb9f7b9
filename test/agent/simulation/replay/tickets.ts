/**
 * A ticket names a call or a question by its place in the plan, and is sent as its input. So it is the same in every
 * run of a seed, whatever keys the runtime gives out. `job/1.2/0.0` is call 0 of step 0 below call 2 of the root's
 * step 1, and that step itself is `job/1`.
 */
import { Predicate } from "effect"
import type { Call } from "effect-troupe"

export const rootTicket = "job"

/** The step that made a call. */
export const stepOf = (ticket: string) => ticket.slice(0, ticket.lastIndexOf("."))

/** The call that made a call or a step. */
export const callerOf = (ticket: string) => ticket.slice(0, ticket.lastIndexOf("/"))

export const isWithin = (ticket: string, outer: string) => ticket === outer || ticket.startsWith(`${outer}/`)

/** The turn that follows the last of an agent's steps to be named in a text. */
export const turnAfter = (ticket: string, text: string) =>
  Math.max(0, ...text.split(`${ticket}/`).map((rest, at) => (at === 0 ? 0 : parseInt(rest) + 1 || 0)))

/** The ticket in a call's input, if it has one. */
export const ticketIn = (input: unknown) =>
  Predicate.hasProperty(input, "message") && Predicate.isString(input.message) ? input.message : ""

export const ticketOf = (request: Call.InputRequest) =>
  request.kind === "approval" ? ticketIn(request.input) : request.question

/** Whether the request `first` must be answered before `second` is reached: it approves a call above, or is in an earlier step. */
export const precedes = (first: string, second: string) => {
  const [ours, theirs] = [first.split("/"), second.split("/")]
  const fork = ours.findIndex((part, at) => part !== theirs[at])
  return fork === -1 ? first !== second : parseInt(ours[fork]!) < parseInt(theirs[fork] ?? "0")
}

/** Takes each of `taken` out of `all` once, since two questions may have the same ticket. */
export const minus = (all: ReadonlyArray<string>, taken: ReadonlyArray<string>) => {
  const left = [...all]
  for (const ticket of taken) if (left.includes(ticket)) left.splice(left.indexOf(ticket), 1)
  return left
}
