/**
 * What an agent says of itself: who it is, what it can do and where to find it.
 */
import type { AgentCard, Endpoint, Skill } from "../message/card.ts"
import { isBlank } from "../support/catalog.ts"

export type { AgentCard, Endpoint, Skill } from "../message/card.ts"

/** A card's fields, of which only the id is needed. */
export interface Options {
  readonly agentId: string
  /** Default: the id. */
  readonly name?: string | undefined
  /** Default: `"1.0.0"`. */
  readonly version?: string | undefined
  /** Default: the name. */
  readonly description?: string | undefined
  readonly skills?: ReadonlyArray<Skill> | undefined
  readonly defaultSkill?: string | undefined
  readonly endpoint?: Endpoint | undefined
}

/** Writes a card by hand. It throws a `TypeError` that lists each blank, repeated or unknown name. */
export const make = (options: Options): AgentCard => {
  const { agentId, defaultSkill, endpoint = {}, name = agentId, skills = [], version = "1.0.0" } = options
  const names = new Set<string>()
  const faults = isBlank(agentId) ? ["its id is blank"] : []
  for (const skill of skills) {
    if (isBlank(skill.name)) faults.push("a skill's name is blank")
    else if (names.has(skill.name)) faults.push(`the skill "${skill.name}" is declared twice`)
    names.add(skill.name)
  }
  if (defaultSkill !== undefined && !names.has(defaultSkill)) {
    faults.push(`the default skill "${defaultSkill}" is not one of its skills (${[...names].join(", ")})`)
  }
  if (faults.length > 0) throw new TypeError(`The agent "${agentId}" is not valid: ${faults.join("; ")}`)
  const description = options.description ?? name
  return { agentId, name, version, description, skills, ...(defaultSkill !== undefined && { defaultSkill }), endpoint }
}
