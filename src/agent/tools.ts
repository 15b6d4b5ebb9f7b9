/**
 * The tools of one run of an agent.
 */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type { Frame } from "../call/frame.ts"
import * as Key from "../call/key.ts"
import { runStep } from "../call/step.ts"
import { CatalogError, catalogError } from "../errors/CatalogError.ts"
import type { Fault } from "../support/faults.ts"
import { offer, type OfferedTools, plan, type Plan, select, Selection } from "../tool/plan.ts"
import type { Tool } from "../tool/definition.ts"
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

/** The plan of an agent, and of each model-driven agent below it. */
const plansBelow = (root: Spec, registry: Registry): ReadonlyArray<Prepared["plan"]> => {
  const team = new Set([root])
  const plans: Array<Prepared["plan"]> = []
  for (const spec of team) {
    const planned = prepare(spec, registry).plan
    plans.push(planned)
    if (Result.isFailure(planned)) continue
    for (const { tool } of planned.success.tools.values()) team.add(specOf(tool.skill?.card) ?? spec)
  }
  return plans
}

const faultsBelow = (root: Spec, registry: Registry): ReadonlyArray<Fault> =>
  plansBelow(root, registry).flatMap((planned) => (Result.isFailure(planned) ? planned.failure.reason.faults : []))

/** Every tool that the models of these agents' teams are offered, and every tool of the catalog. */
export const toolsBelow = (roots: ReadonlyArray<Spec>, registry: Registry): ReadonlyArray<Tool> => [
  ...roots
    .flatMap((root) => plansBelow(root, registry))
    .flatMap((planned) => (Result.isSuccess(planned) ? [...planned.success.tools.values()] : []))
    .map(({ tool }) => tool),
  ...registry.tools.values()
]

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
    frame,
    {
      key: Key.toolList(frame),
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
