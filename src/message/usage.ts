/**
 * Token counts, and the arithmetic on them.
 */
import * as Schema from "effect/Schema"

export const Tokens = Schema.Struct({
  /** Includes the cached ones. */
  inputTokens: Schema.Natural,
  /** Includes those spent on reasoning. */
  outputTokens: Schema.Natural,
  cacheReadTokens: Schema.Natural,
  cacheWriteTokens: Schema.Natural,
  reasoningTokens: Schema.Natural,
  /** In the currency of the models' prices. It is absent until a model with a price has run. */
  cost: Schema.optionalKey(Schema.Finite)
})
export type Tokens = typeof Tokens.Type

/** The tokens that a call tree has spent. */
export const Usage = Schema.Struct({
  ...Tokens.fields,
  byModel: Schema.Record(Schema.String, Tokens),
  /** The ids of agents that reported no usage. Their tokens are missing from the sums. */
  unreported: Schema.Array(Schema.String)
})
export type Usage = typeof Usage.Type

export const noTokens: Tokens = {
  inputTokens: 0,
  outputTokens: 0,
  cacheReadTokens: 0,
  cacheWriteTokens: 0,
  reasoningTokens: 0
}

export const noUsage: Usage = Object.freeze({ ...noTokens, byModel: {}, unreported: [] })

/** Rounds a sum of money, so that it does not depend on the order in which it was added up. */
export const toCost = (cost: number): number => Math.round(cost * 1e12) / 1e12

const withCost = <T extends Tokens>(tokens: T, cost: number | undefined): T =>
  cost === undefined ? tokens : Object.assign(tokens, { cost: toCost(cost) })

export const toUsage = (total: Tokens, byModel: Usage["byModel"], unreported: Usage["unreported"]): Usage =>
  withCost(
    {
      inputTokens: total.inputTokens,
      outputTokens: total.outputTokens,
      cacheReadTokens: total.cacheReadTokens,
      cacheWriteTokens: total.cacheWriteTokens,
      reasoningTokens: total.reasoningTokens,
      byModel,
      unreported
    },
    total.cost
  )

export const addTokens = (a: Tokens, b: Tokens): Tokens =>
  withCost(
    {
      inputTokens: a.inputTokens + b.inputTokens,
      outputTokens: a.outputTokens + b.outputTokens,
      cacheReadTokens: a.cacheReadTokens + b.cacheReadTokens,
      cacheWriteTokens: a.cacheWriteTokens + b.cacheWriteTokens,
      reasoningTokens: a.reasoningTokens + b.reasoningTokens
    },
    (a.cost ?? b.cost) === undefined ? undefined : (a.cost ?? 0) + (b.cost ?? 0)
  )

const tokensSince = (before: Tokens, now: Tokens): Tokens => {
  const since = (kind: keyof Tokens): number => Math.max(0, (now[kind] ?? 0) - (before[kind] ?? 0))
  return withCost(
    {
      inputTokens: since("inputTokens"),
      outputTokens: since("outputTokens"),
      cacheReadTokens: since("cacheReadTokens"),
      cacheWriteTokens: since("cacheWriteTokens"),
      reasoningTokens: since("reasoningTokens")
    },
    now.cost === undefined ? undefined : since("cost")
  )
}

/** What a running total has gained. */
export const usageSince = (before: Usage, now: Usage): Usage => {
  const earlier = new Map(Object.entries(before.byModel))
  const byModel = Object.entries(now.byModel).map(
    ([model, tokens]) => [model, tokensSince(earlier.get(model) ?? noTokens, tokens)] as const
  )
  return toUsage(tokensSince(before, now), Object.fromEntries(byModel), now.unreported)
}

export const addUsage = (a: Usage, b: Usage): Usage => {
  if (a === noUsage) return b
  const byModel = new Map(Object.entries(a.byModel))
  for (const [model, tokens] of Object.entries(b.byModel)) {
    byModel.set(model, addTokens(byModel.get(model) ?? noTokens, tokens))
  }
  const unreported = b.unreported.length === 0 ? a.unreported : [...new Set([...a.unreported, ...b.unreported])]
  return toUsage(addTokens(a, b), Object.fromEntries(byModel), unreported)
}
