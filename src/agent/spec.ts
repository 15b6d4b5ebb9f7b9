import type { Model } from "../model/definition.ts"
import type { Compiled } from "../schema/compile.ts"
import type { ToolItem } from "../tool/plan.ts"
import type { Restart } from "./restarts.ts"

/** A model-driven agent's options, checked and with their defaults. What they require is in the agent's type. */
export interface Spec {
  readonly id: string
  readonly instructions: string
  readonly tools: ReadonlyArray<ToolItem>
  readonly model: Model | undefined
  readonly outputSchema: Compiled | undefined
  readonly maxSteps: number
  readonly tokenBudget: number
  readonly onLimit: "fail" | "answer"
  readonly onFailure: "report" | "escalate" | Restart
  readonly toolSearch: boolean | undefined
  readonly maxResultSize: number
}

/** The spec behind each model-driven agent's card. A card stays the same object however its agent is bound or listed. */
export const specs = new WeakMap<object, Spec>()
