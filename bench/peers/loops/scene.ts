import { z } from "zod"

export const inputSchema = z.object({ a: z.number(), b: z.string() })
export type Input = z.infer<typeof inputSchema>

export interface Call {
  readonly id: string
  readonly name: string
  readonly json: string
}

/** What every contender is given. */
export interface Scene {
  readonly toolNames: ReadonlyArray<string>
  readonly maxSteps: number
  /** The model's next calls, or none when it answers "done". It is told how many tools it was offered. */
  readonly reply: (offered: number) => ReadonlyArray<Call>
  readonly execute: (input: Input) => Promise<string>
}

/** Builds an agent once, and gives the function that runs it to its last text. */
export type Contender = (scene: Scene) => () => Promise<unknown>

export const description = "Adds one"
