import { addUsage, noUsage, type Usage } from "../message/usage.ts"

/** Sums the usage of a subtree, and passes it on to the meters above. */
export class Meter {
  usage: Usage = noUsage
  private readonly parent: Meter | undefined
  private readonly budget: number

  constructor(parent?: Meter, budget = Infinity) {
    this.parent = parent
    this.budget = budget
  }

  record(usage: Usage): void {
    this.usage = addUsage(this.usage, usage)
    this.parent?.record(usage)
  }

  /** What the tightest budget from here to the root still allows. */
  tokensLeft(): number {
    const own = Math.max(0, this.budget - this.usage.inputTokens - this.usage.outputTokens)
    return Math.min(own, this.parent?.tokensLeft() ?? Infinity)
  }
}
