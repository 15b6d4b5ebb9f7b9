/**
 * The tools of one run of an agent.
 */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type { Frame } from "../call/frame.ts"
import { runStep } from "../call/step.ts"
import { CatalogError, catalogError } from "../errors/CatalogError.ts"
import type { Fault } from "../support/faults.ts"
import { offer, type OfferedTools, plan, type Plan, select, Selection } from "../tool/plan.ts"
import { readRegistry, type Registry } from "../tool/registry.ts"
import { type Spec, specOf } from "./definition.ts"

interface Prepared {
  readonly plan: Result.Result<Plan, CatalogError>
  /** The faults of this agent and of every agent below it. */
  faults?: ReadonlyArray<Fault>
  /** Most runs of an agent are offered the same list. */
  last?: { readonly selection: string; readonly offer: OfferedTools }
}

const ToolList = Schema.Struct({ ...Selection.fields, names: Schema.Array(Schema.String) })

const prepared = new WeakMap<Registry, WeakMap<Spec, Prepared>>()

const prepare = (spec: Spec, registry: Registry): Prepared => {
  const known = prepared.get(registry) ?? new WeakMap<Spec, Prepared>()
  const entry = known.get(spec) ?? { plan: plan(spec.tools, registry) }
  prepared.set(registry, known.set(spec, entry))
  return entry
}

const faultsBelow = (root: Spec, registry: Registry): ReadonlyArray<Fault> => {
  const faults: Array<Fault> = []
  const team = new Set([root])
  for (const spec of team) {
    const planned = prepare(spec, registry).plan
    if (Result.isFailure(planned)) faults.push(...planned.failure.reason.faults)
    else
      for (const { tool } of planned.success.tools.values()) team.add((tool.skill && specOf(tool.skill.card)) ?? spec)
  }
  return faults
}

/** Fails with every fault in the team below `spec`, so that none is found only after tokens have been spent. */
export const prepareTools = Effect.fnUntraced(function* (
  spec: Spec,
  frame: Frame
): Effect.fn.Return<OfferedTools, CatalogError> {
  const registry = readRegistry(yield* Effect.context())
  const entry = prepare(spec, registry)
  const faults = (entry.faults ??= faultsBelow(spec, registry))
  if (faults.length > 0) return yield* catalogError(faults)
  const planned = yield* Effect.fromResult(entry.plan)

  const { names, ...selected } = yield* runStep(
    frame.tree.executor,
    {
      key: `${frame.key}/${frame.restart}:tools`,
      kind: "decision",
      agentId: spec.id,
      name: "tools",
      input: null,
      idempotent: true,
      mismatch: ({ names }) => {
        const gone = names.filter((name) => !planned.tools.has(name))
        return gone.length === 0 ? undefined : `offered tools that are gone: ${gone.join(", ")}`
      },
      success: ToolList,
      error: CatalogError
    },
    Effect.suspend(() =>
      Effect.fromResult(
        Result.map(select(planned, frame.tree.context, spec.toolSearch), (chosen) => ({
          ...chosen,
          names: planned.names
        }))
      )
    )
  )
  if (names !== planned.names) {
    // A replay offers the list that the run began with, whatever has been added since.
    const known = new Set(names)
    return offer(planned, {
      ...selected,
      inactive: [...selected.inactive, ...planned.names.filter((name) => !known.has(name))]
    })
  }
  const selection = JSON.stringify(selected)
  if (entry.last?.selection !== selection) entry.last = { selection, offer: offer(planned, selected) }
  return entry.last.offer
})
