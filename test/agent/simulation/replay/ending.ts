/**
 * The checks on a run that has ended: against its own ledger, and against the unbroken run of the same team.
 */
import { isDeepStrictEqual } from "node:util"
import { Effect } from "effect"
import { type Agent, type AgentEvent, type CatalogError, Message, type RunError } from "effect-troupe"
import { changed, type Ledger, priceOf } from "./ledger.ts"
import type { Process } from "./process.ts"
import { callerOf, minus, rootTicket, ticketIn, ticketOf } from "./tickets.ts"

/** How a run ended, in a form that is the same for plain, suspended and durable runs. */
export interface Ending {
  /** The stop reason, or the tag of the error's reason. */
  readonly reason: string
  readonly text: string
  readonly messages: ReadonlyArray<Message.Message>
  readonly usage: Message.Usage
}

export const endingOf = (end: Omit<Agent.RunResult, "output"> | RunError | CatalogError): Ending => {
  if ("stopReason" in end) return { reason: end.stopReason, text: end.text, messages: end.messages, usage: end.usage }
  if (end._tag === "CatalogError") throw end
  return { reason: end.reason._tag, text: end.message, messages: end.messages, usage: end.usage }
}

/** How long to wait for what should take a few milliseconds. Only a seed that fails waits this long. */
export const patience = Number(process.env.SIMULATION_PATIENCE ?? 10_000)

/** A reply that was cut off before anyone saw it may or may not be counted. Every other is, once. */
export const checkTokens = (ledger: Ledger, usage: Message.Usage) => {
  const { byModel, inputTokens } = usage
  let [least, most] = [0, ledger.asideTokens]
  for (const [step, { aside, tokens }] of ledger.replies) {
    most += tokens
    if (ledger.finished.has(step)) least += tokens + aside
  }
  const shares = Object.values(byModel).reduce((sum, tokens) => sum + tokens.inputTokens, 0)
  const detail = () => `${inputTokens} tokens were counted (${shares} by model), of ${least} to ${most} that were spent`
  ledger.check("tokens", least <= inputTokens && inputTokens <= most && shares === inputTokens, detail)
}

/** The cost is that of the tokens, for each model and in all. */
export const checkCost = ({ isPriced, ledger }: Process, usage: Message.Usage) => {
  const check = (whose: string, cost = 0, due: number) =>
    ledger.check("cost", Math.abs(cost - due) < 1e-9, () => `that of ${whose} is ${cost}, not ${due}`)
  let total = 0
  for (const [model, { cost, inputTokens, outputTokens }] of Object.entries(usage.byModel)) {
    const { input, output } = priceOf(model)
    const due = isPriced ? (inputTokens * input + outputTokens * output) / 1e6 : 0
    check(model, cost, due)
    total += due
  }
  check("the run", usage.cost, total)
}

/** What tells an event from the others of its key and tag. */
const detailOf = (event: AgentEvent) => {
  if (event._tag === "Progress") return event.text
  if (event._tag === "InputRequested") return event.request.id
  if (event._tag === "InputAnswered") return event.requestId
  return event._tag === "Retrying" ? event.attempt : ""
}

/** Deltas may be joined or split, and a model that is asked again voids them. So they are compared as text. */
const isAboutDeltas = ({ _tag, key }: AgentEvent, calls: ReadonlySet<string>) =>
  _tag === "TextDelta" || (_tag === "Retrying" && !calls.has(key))

const otherThanDeltas = ({ events }: Ledger) => {
  const calls = new Set(events.flatMap(({ _tag, key }) => (_tag === "ToolStarted" ? [key] : [])))
  return events.filter((event) => !isAboutDeltas(event, calls))
}

const checkEvents = (ledger: Ledger) => {
  const seen = new Set<string>()
  for (const event of otherThanDeltas(ledger)) {
    const name = `${event._tag} ${event.key} ${detailOf(event)}`
    ledger.check("eventsOnce", !seen.has(name), () => `${name} came again`)
    seen.add(name)
    // An agent starts again each time that it is restarted, and may fail again.
    if (event._tag === "Retrying")
      for (const tag of ["AgentStarted", "AgentFailed"]) seen.delete(`${tag} ${event.key} `)
    if (event._tag !== "StepFinished") continue
    const step = ledger.stepAt(event.key)
    const late = (event.askedAt ?? Infinity) - (ledger.replies.get(step)?.askedAt ?? Infinity)
    ledger.check("askedAt", step === "" || late <= 0, () => `that of ${step} is ${late} ms too late`)
  }
  for (const [key, text] of ledger.streamed) {
    ledger.check(
      "eventsOnce",
      /^(done \S+; )?(said at \S+; end of \S+;)?$/.test(text),
      () => `${key} streamed "${text}"`
    )
  }
}

/** Waits for the servers to have nothing left at work, since a cancel reaches them a moment after the run ends. */
export const checkNoTasksLeft = (ledger: Ledger) =>
  Effect.sleep(2).pipe(
    Effect.repeat({ until: () => ledger.servedSteps === 0 }),
    Effect.timeoutOption(patience),
    Effect.when(Effect.sync(() => ledger.servedSteps > 0)),
    Effect.map(() => ledger.check("noTasksLeft", ledger.servedSteps === 0, () => `${ledger.servedSteps} steps live on`))
  )

/** The messages hold all that the root's model has read, and every call and result that an event has shown since. */
const checkMessagesKept = (ledger: Ledger, { messages }: Ending) => {
  const { events, history } = ledger
  const keepsHistory = isDeepStrictEqual(messages.slice(0, history.length), history)
  ledger.check(
    "cancelKeeps",
    keepsHistory,
    () => `its ${messages.length} messages lack some of the first ${history.length}`
  )
  for (const event of events) {
    const ticket = ledger.ticketAt(event.key)
    if ((event._tag !== "ToolStarted" && event._tag !== "ToolFinished") || callerOf(ticket) !== rootTicket) continue
    const result = messages.find((message) => message.role === "tool" && message.toolCallId === ticket)
    const shown = event._tag === "ToolFinished" && event.error !== "Cancelled" ? Message.toText(event.parts) : ""
    const isKept = result !== undefined && Message.toText(result.parts).startsWith(shown.slice(0, 100))
    ledger.check("cancelKeeps", isKept, () => `the result of ${ticket} is ${JSON.stringify(result)}`)
  }
}

const byFailure = ["ModelError", "ToolError", "RestartLimit", "NoOutput", "BudgetSpent"]

/** Checks what holds of any run, however it went. */
export const checkEnding = (process: Process, ending: Ending) => {
  const { ledger } = process
  const reasons = ["done", "costBudget", "Cancelled", ...byFailure, ...(ledger.isDiverted ? ["InputRefused"] : [])]
  ledger.check("ends", reasons.includes(ending.reason), () => ending.text)
  const said = JSON.stringify([ending.text, ending.messages])
  ledger.checkText("the run's messages", said)
  ledger.checkUnseen("the run's messages", said)
  ledger.check("sameAnswer", !said.includes(changed), () => `the run ends with ${said}`)
  checkTokens(ledger, ending.usage)
  checkCost(process, ending.usage)
  checkEvents(ledger)
  if (ending.reason === "Cancelled") checkMessagesKept(ledger, ending)
}

/** A run's events without what differs between runs: their order and times, and the keys of calls made by hand. */
const gistOf = (ledger: Ledger, hasUsage: boolean) => [
  ...ledger.streamed.values(),
  ...otherThanDeltas(ledger).map((event) => {
    const about = `${event._tag} at ${event.path.join("/")}:`
    if (event._tag === "ToolStarted") return `${about} ${ticketIn(event.input)}`
    if (event._tag === "ToolFinished") return `${about} ${ledger.ticketAt(event.key)} ${event.error}`
    if (event._tag === "InputRequested") return `${about} ${ticketOf(event.request)}`
    if (event._tag === "InputAnswered") return `${about} ${event.answer}`
    if (event._tag === "StepFinished") return `${about} ${event.usage.inputTokens}`
    if (event._tag === "AgentFinished")
      return `${about} ${event.result.text} ${hasUsage && event.result.usage.inputTokens}`
    if (event._tag === "AgentFailed") return `${about} ${event.reason}`
    if (event._tag === "HandedOff") return `${about} ${event.to}`
    if (event._tag === "Compacted") return `${about} ${event.summary} ${event.summarised} ${event.kept}`
    return `${about} ${detailOf(event)}`
  })
]

const differences = (ours: ReadonlyArray<string>, theirs: ReadonlyArray<string>) => [
  ...minus(theirs, ours).map((item) => `lacks ${item}`),
  ...minus(ours, theirs).map((item) => `adds ${item}`)
]

/** A draft or a summary that a kill has cut off is paid for again. */
const spentTheSame = (ledger: Ledger, unbroken: Ledger) =>
  ledger.kills === 0 || ledger.asideTokens === unbroken.asideTokens

export const checkSameEvents = (ledger: Ledger, unbroken: Ledger) => {
  const hasUsage = spentTheSame(ledger, unbroken)
  const found = differences(gistOf(ledger, hasUsage), gistOf(unbroken, hasUsage))
  ledger.check("sameEvents", found.length === 0, () => `it ${found.slice(0, 3).join(", and ")}`)
}

/** Compares the run's own ending, and the result of every call at any depth. */
export const checkSameResult = (ledger: Ledger, ending: Ending, unbroken: { ledger: Ledger; ending: Ending }) => {
  const resultsIn = ({ results }: Ledger) => [...results].map(([ticket, text]) => `${ticket}: ${text}`)
  const found = differences(resultsIn(ledger), resultsIn(unbroken.ledger))
  ledger.check("sameResult", found.length === 0, () => `it ${found.slice(0, 3).join(", and ")}`)
  // A model call that a kill cuts off leaves its agent unreported.
  const usage = ledger.kills > 0 ? { ...ending.usage, unreported: unbroken.ending.usage.unreported } : ending.usage
  for (const field of ["reason", "text", "messages", "usage"] as const) {
    if (field === "usage" && !spentTheSame(ledger, unbroken.ledger)) continue
    const [ours, theirs] = [{ ...ending, usage }[field], unbroken.ending[field]]
    const detail = () => `its ${field} is ${JSON.stringify(ours)}, not ${JSON.stringify(theirs)}`
    ledger.check("sameResult", isDeepStrictEqual(ours, theirs), detail)
  }
}
