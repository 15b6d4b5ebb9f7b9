import type { AgentCard, Skill } from "../message/card.ts"
import type { Module, SkillOf, Tool } from "../tool/definition.ts"

/** A module with a card, whose tools are its skills. Model-driven, hand-written, remote and mock agents are all this. */
export interface Agent<R = never> extends Module<R> {
  readonly card: AgentCard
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
