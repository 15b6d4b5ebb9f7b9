/** Lets a test use the `Durable` of a runner process. Commands and replies are lines of JSON, on stdin and stdout. */
import { createInterface } from "node:readline"
import { Cause, Effect, type Layer, ManagedRuntime, Stream } from "effect"
import type { Agent, Call } from "effect-troupe"
import { Durable, type DurableError } from "effect-troupe/durable"

export type Command = { readonly runId: string } & (
  | { readonly op: "start" | "status" | "cancel" }
  | { readonly op: "answer"; readonly requestId: string; readonly answer: Call.Answer }
  | { readonly op: "events"; readonly offset: number; readonly follow: boolean }
)

/** A command gets any number of events, and then a value or an error. An error is a reason's tag, or a defect's text. */
export interface Reply {
  readonly id: number
  readonly event?: unknown
  readonly value?: unknown
  readonly error?: string
}

const send = (reply: Reply) => Effect.sync(() => console.log(JSON.stringify(reply)))

export const serve = async <E>(
  agent: Agent.ModelAgent<string, string, unknown>,
  layer: Layer.Layer<Durable.Durable, E>
) => {
  const perform = (id: number, command: Command): Effect.Effect<unknown, DurableError, Durable.Durable> => {
    const { runId } = command
    switch (command.op) {
      case "start":
        return Durable.start(agent, runId, { runId })
      case "status":
        return Durable.status(runId)
      case "cancel":
        return Durable.cancel(runId)
      case "answer":
        return Durable.answer(runId, command.requestId, command.answer)
      case "events":
        return Stream.runForEach(Durable.events(runId, command), (event) => send({ id, event }))
    }
  }

  const runtime = ManagedRuntime.make(layer)
  await runtime.context()
  console.log("ready")
  for await (const line of createInterface(process.stdin)) {
    const { command, id }: { id: number; command: Command } = JSON.parse(line)
    perform(id, command).pipe(
      Effect.matchEffect({
        onSuccess: (value) => send({ id, value }),
        onFailure: ({ reason }) => send({ id, error: reason._tag })
      }),
      Effect.catchCause((cause) => send({ id, error: Cause.pretty(cause) })),
      runtime.runFork
    )
  }
  await runtime.dispose()
}
