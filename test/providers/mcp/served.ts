import { Effect, Schema } from "effect"
import { Call, Tool, Toolbox } from "effect-troupe"

/** A toolbox with one tool for each thing that a server must get right. */
export const served = Effect.suspend(() => {
  const counts = { started: 0, interrupted: 0, forbidden: 0 }
  const forbidden = { description: "Must not run", execute: () => Effect.sync(() => counts.forbidden++) }
  const tool = (id: string, work: Effect.Effect<unknown, unknown>) =>
    Tool.make(id, { description: id, execute: () => work })
  const steps = Effect.andThen(Call.progress("one"), Call.progress("two"))
  return Toolbox.make([
    Tool.make("shout", {
      description: "Shouts",
      inputSchema: Schema.Struct({ word: Schema.String }),
      execute: ({ word }) => Effect.succeed(word.toUpperCase())
    }),
    tool("counts", Effect.succeed(counts)),
    tool(
      "noisy",
      Effect.andThen(
        Effect.sync(() => console.log("noise")),
        Effect.log("more noise")
      )
    ),
    tool("broken", Effect.fail(new Error("the disk is full"))),
    tool("steps", steps),
    tool(
      "hang",
      Effect.sync(() => counts.started++).pipe(
        Effect.andThen(steps),
        Effect.andThen(Effect.never),
        Effect.onInterrupt(() => Effect.sync(() => counts.interrupted++))
      )
    ),
    tool(
      "files",
      Effect.succeed(
        Tool.content([
          { type: "file", mediaType: "image/png", base64: "AQID" },
          { type: "file", mediaType: "audio/wav", base64: "BAUG" },
          { type: "file", mediaType: "application/pdf", filename: "a b.pdf", base64: "BwgJ" }
        ])
      )
    ),
    Tool.make("either", {
      description: "Takes one of two shapes",
      inputSchema: Schema.Union([Schema.Struct({ a: Schema.String }), Schema.Struct({ b: Schema.String })]),
      execute: Effect.succeed
    }),
    Tool.make("inactive", { ...forbidden, active: false }),
    Tool.make("unauthorized", { ...forbidden, authorize: () => false }),
    Tool.make("unapproved", { ...forbidden, needsApproval: true })
  ])
})
