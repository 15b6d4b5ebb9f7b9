/** What a person sees of a run, on stderr, and how they answer it. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { AgentEvent } from "../call/AgentEvent.ts"
import type { Answer, InputRequest } from "../message/inputRequest.ts"
import { CallTree } from "./callTree.ts"
import { prompter } from "./live/prompt.ts"
import { liveTree, plainLines } from "./live/view.ts"

/** Options for a call tree. */
interface Display {
  readonly onEvent: (event: AgentEvent) => void
  readonly onInput: (request: InputRequest) => Effect.Effect<Answer>
}

/** Whether stderr can be drawn on. */
export const isLive = (): boolean => process.stderr.isTTY && process.env.TERM !== "dumb"

/** The tree is drawn for the last time when the scope closes, so print the result after that. */
export const display: Effect.Effect<Display, never, Scope.Scope> = Effect.gen(function* () {
  const tree = new CallTree()
  const view = isLive() ? liveTree(tree) : plainLines
  const ask = yield* prompter
  const screen = yield* Semaphore.make(1)
  const draw = Effect.map(Clock.currentTimeMillis, view.draw)

  yield* Effect.addFinalizer((exit) =>
    Effect.map(Clock.currentTimeMillis, (now) => {
      tree.finish(Exit.isSuccess(exit) || Exit.hasInterrupts(exit) ? "cancelled" : "failed", now)
      view.draw(now)
    })
  )
  if (isLive()) yield* screen.withPermit(draw).pipe(Effect.delay("100 millis"), Effect.forever, Effect.forkScoped)

  return {
    onEvent: (event) => view.report(event, tree.add(event)),
    onInput: (request) => screen.withPermit(Effect.andThen(Effect.sync(view.clear), ask(request)))
  }
})
