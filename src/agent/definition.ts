import * as Effect from "effect/Effect"
import * as Formatter from "effect/Formatter"
import * as Predicate from "effect/Predicate"
import { type Contexts, contextsNote } from "../call/contexts.ts"
import { type Frame, withTree } from "../call/frame.ts"
import { type Awaitable, type CallbackServices, runCallback } from "../call/options.ts"
import { NotFound, type ToolError } from "../errors/ToolError.ts"
import type { AgentCard, Skill } from "../message/card.ts"
import type { Part } from "../message/Message.ts"
import type { Model } from "../model/definition.ts"
import type { Compiled } from "../schema/compile.ts"
import type { Module, SkillOf, Tool } from "../tool/definition.ts"
import { invoke, reject, type Request } from "../tool/pipeline.ts"
import type { ToolItem } from "../tool/plan.ts"
import type { Compaction } from "./compaction.ts"
import type { Graph } from "./handoffs.ts"
import type { Guard, HookContext, StepContext } from "./hooks.ts"
import type { Restart } from "./restarts.ts"

/**
 * A module with a card, whose tools are its skills. Model-driven, hand-written, remote and mock agents are all this.
 * `Skills` is the union of its skills' signatures, which types a mock that is made `like` it.
 */
export interface Agent<R = never, Skills = unknown> extends Module<R> {
  readonly card: AgentCard
  /** Only for the type checker. It is a `Tool` because the signature of one plays no part in assignability. */
  readonly "~skills"?: Tool<never, never, never, Skills>
}

type Work<R> = Omit<Tool<R>, "id" | "description" | "skill"> & {
  readonly skill?: Omit<SkillOf, "card" | "name"> | undefined
}

/** Makes an agent from its card and the work behind each skill. */
export const assemble = <R>(card: AgentCard, workOf: (skill: Skill) => Work<R>): Agent<R> => ({
  id: card.agentId,
  description: card.description,
  card,
  tools: card.skills.map((skill) => {
    const work = workOf(skill)
    return {
      ...work,
      id: `${card.agentId}_${skill.name}`,
      description: `${card.name} - ${skill.description || skill.name}`,
      skill: { ...work.skill, card, name: skill.name }
    }
  })
})

export const findSkill = <R>(agent: Agent<R>, name: string): Tool<R> | undefined =>
  agent.tools.find((tool) => tool.skill?.name === name)

/** Holds a conversation with a remote agent by hand. An agent in this process has no contexts, and ignores these. */
export interface ContextOptions<R = never> {
  /** The A2A context to go on in. Default: a new one, or inside a run the one of that run's conversation. */
  readonly contextId?: string | undefined
  /** Gets the id of the context that the agent put the call in, when the call ends in any way. Default: none. */
  readonly onContext?: ((contextId: string) => Awaitable<R>) | undefined
}

/** Throws at a value that cannot name a context. */
export const checkContextId = (contextId: unknown): void => {
  if (contextId === undefined || (Predicate.isString(contextId) && contextId !== "")) return
  throw new TypeError(`contextId must be text that is not empty, not ${Formatter.format(contextId)}`)
}

/** Calls a remote skill in the context that its caller chose, and not in that of the conversation around it. */
const invokeInContext = <R>(
  caller: Frame,
  tool: Tool<R>,
  request: Request,
  { contextId, onContext }: ContextOptions
): Effect.Effect<ReadonlyArray<Part>, ToolError, R> => {
  let given: unknown
  const contexts: Contexts = {
    isChosen: true,
    // Middleware may make calls of its own from here.
    includes: ({ card, parentKey }) => card === tool.skill?.card && parentKey === caller.key,
    get: () => contextId,
    set: ({ key, tree }, _, id = "") => {
      given = id
      tree.journal?.setNote(contextsNote(key), id)
    }
  }
  const called = invoke(withTree(caller, { contexts }), tool, {
    ...request,
    extras: contextId === undefined ? [] : [contextId],
    // A replay does not make a finished call again.
    onEnd: ({ key, tree }) => (given ??= tree.journal?.note(contextsNote(key)))
  })
  const report = runCallback<unknown>(() => Predicate.isString(given) && onContext?.(given))
  return Effect.ensuring(
    called,
    Effect.catchCause(report, (cause) => Effect.logWarning("onContext failed", cause))
  )
}

export const callSkill = <R, RContext = never>(
  caller: Frame,
  agent: Agent<R>,
  skill: string,
  input: unknown,
  options: ContextOptions<RContext> & Pick<Request, "attachments"> = {}
): Effect.Effect<ReadonlyArray<Part>, ToolError, R | CallbackServices<RContext>> => {
  const { attachments, contextId, onContext } = options
  checkContextId(contextId)
  const tool = findSkill(agent, skill)
  if (tool !== undefined) {
    const request = { name: tool.id, input, attachments }
    if (!tool.skill?.reattaches || (contextId ?? onContext) === undefined) return invoke(caller, tool, request)
    // What `onContext` requires is in this function's type.
    return invokeInContext(caller, tool, request, options as ContextOptions)
  }
  const known = agent.card.skills.map(({ name }) => name)
  return reject(caller, { name: `${agent.id}_${skill}`, input }, new NotFound({ known }))
}

/** A model-driven agent's options, checked and with their defaults. What they require is in the agent's type. */
export interface Spec {
  readonly id: string
  readonly card: AgentCard
  readonly description: string
  readonly instructions: string | ((run: HookContext) => unknown)
  readonly tools: ReadonlyArray<ToolItem>
  readonly model: Model | undefined
  readonly outputSchema: Compiled | undefined
  readonly maxSteps: number
  readonly tokenBudget: number
  readonly onLimit: "fail" | "answer"
  readonly onFailure: "report" | "escalate" | Restart
  readonly toolSearch: boolean | undefined
  readonly maxResultSize: number
  readonly costBudget: number
  readonly maxRepairs: number
  readonly beforeStep: ((step: StepContext) => unknown) | undefined
  readonly checkInput: Guard<ReadonlyArray<Part>> | undefined
  readonly checkOutput: Guard<unknown> | undefined
  readonly compaction: Compaction | undefined
  readonly handoffs: ReadonlyArray<Spec | string>
  /** Set on the copy of a spec that is a member of a handoff graph. */
  readonly graph?: Graph | undefined
  /** Whether `outputSchema` is that of the graph's first agent, so that its own `checkOutput` takes text. */
  readonly borrowsSchema?: boolean | undefined
}

/**
 * The key of a model-driven agent's spec. The spec is on the card, which stays the same object however its agent is
 * bound or listed. The field is not enumerable, so a copy of the card, which may describe a remote agent, lacks it.
 */
const specKey: unique symbol = Symbol("effect-troupe/Agent/spec")

export const withSpec = (card: AgentCard, spec: Spec): AgentCard =>
  Object.defineProperty(card, specKey, { value: spec })

/** The spec behind a card, if a model drives its agent in this process. */
export const specOf = (card: (AgentCard & { readonly [specKey]?: Spec }) | undefined): Spec | undefined =>
  card?.[specKey]
