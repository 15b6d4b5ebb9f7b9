/**
 * What a test and its processes tell each other, one JSON value to a line.
 *
 * Every agent takes a route such as "b c wait". It passes the rest on to the peer that the first word names,
 * or does the last word itself: `wait`, `refund`, `question`, `count` or `inspect`.
 */
import type { AgentEvent, Call } from "effect-troupe"

export type Api = "effect" | "promise"

export interface Member {
  readonly id: string
  /** The addresses of the agents that it may call. */
  readonly peers: ReadonlyArray<string>
  readonly orphanTimeout?: number | undefined
}

export interface Run {
  readonly route: string
  readonly timeout?: number
  readonly metadata?: Record<string, string>
  readonly maxDepth?: number
  readonly tokenBudget?: number
  /** What the person at the root says. Without it, nobody is there. */
  readonly answer?: string | boolean
}

export type Order =
  | { readonly type: "serve"; readonly api: Api; readonly member: Member }
  | { readonly type: "run"; readonly api: Api; readonly member: Member; readonly run: Run }
  | { readonly type: "abort" }

export interface Outcome {
  readonly text?: string
  readonly error?: string
  readonly usage?: Call.Call["usage"]
}

export interface Reports {
  readonly address: string
  readonly outcome: Outcome
  readonly model: string
  /** The action of a handler that has begun. */
  readonly started: string
  readonly stopped: string
  readonly request: Call.InputRequest
  readonly event: AgentEvent
  readonly progress: string
  readonly span: { name: string; traceId: string; spanId: string; parentId: string | undefined }
}

export type Report = <K extends keyof Reports>(type: K, value: Reports[K]) => void

/** The same agents, written in one API. */
export interface Agents {
  serve(member: Member, report: Report): Promise<string>
  run(member: Member, run: Run, report: Report, signal: AbortSignal): Promise<Outcome>
}

export const counted = Array.from({ length: 300 }, (_, index) => `count ${index}`)
