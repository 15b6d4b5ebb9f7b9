import type * as Effect from "effect/Effect"
import type { Frame } from "../call/frame.ts"
import type { ToolError } from "../call/ToolError.ts"
import { NotFound } from "../call/toolReasons.ts"
import type { Part } from "../message/Message.ts"
import { invoke, reject } from "../tool/pipeline.ts"
import { type Agent, findSkill } from "./definition.ts"

export const callSkill = <R>(
  caller: Frame,
  agent: Agent<R>,
  skill: string,
  input: unknown,
  attachments?: ReadonlyArray<Part>
): Effect.Effect<ReadonlyArray<Part>, ToolError, R> => {
  const tool = findSkill(agent, skill)
  if (tool !== undefined) return invoke(caller, tool, { name: tool.id, input, attachments })
  const known = agent.card.skills.map(({ name }) => name)
  return reject(caller, { name: `${agent.id}_${skill}`, input }, new NotFound({ known }))
}
