import * as Effect from "effect/Effect"
import type { AgentEvent, AgentTool, BuildAgentToolsOptions } from "effect-troupe"
import { display, isLive } from "../../src/cli/display.ts"
import { progress } from "../shared/terminal.ts"

type Tools = ReadonlyArray<AgentTool>
type Build = (watchers: Pick<BuildAgentToolsOptions, "onEvent" | "parentStream">) => Tools

/** Each call is the root of a tree of its own, and keys are unique only within a tree, so each call gets a prefix. */
const reporting = (build: Build, draw: (event: AgentEvent) => void): Tools => {
  let calls = 0
  return build({}).map((tool, index) => ({
    ...tool,
    execute: (input, options) => {
      const prefix = `${calls++}:`
      const onEvent = ({ key, parentKey, ...event }: AgentEvent): void =>
        draw({ ...event, key: prefix + key, ...(parentKey && { parentKey: prefix + parentKey }) })
      return (build({ onEvent })[index] ?? tool).execute(input, options)
    }
  }))
}

/** Shows the calls that `work` makes: on a terminal as the tree that `troupe` draws, and elsewhere as lines. */
export const watched = <A>(build: Build, work: (tools: Tools) => Promise<A>): Promise<A> =>
  isLive()
    ? display.pipe(
        Effect.flatMap(({ onEvent }) => Effect.promise(() => work(reporting(build, onEvent)))),
        Effect.scoped,
        Effect.runPromise
      )
    : work(build({ parentStream: progress }))
