// Tests that must fail, for any runner. A comment marks the line that each failure must point at.
import { Effect } from "effect"
import { Agent, Tool } from "effect-troupe"
import { MockAgent, TestModel } from "effect-troupe/testing"

const merge = Tool.make("merge", {
  description: "Merges",
  execute: () => Effect.sync(() => JSON.parse("the real repository")) // defect
})
const lead = Agent.make("lead", { tools: ["reviewer", merge] })
const review = TestModel.call("reviewer_review", { diff: "+1" })
const misspelt = TestModel.call("reviewer_reveiw") // misspelt

const run = (entries: ReadonlyArray<TestModel.Entry>, answer: MockAgent.Entry = "Fine.") => {
  const model = TestModel.layer({ lead: entries }, { strict: true }) // layer
  return Effect.provide(Agent.run(lead, "Hi"), [
    MockAgent.layer([MockAgent.make("reviewer", { review: answer })]),
    model
  ])
}

export const wrongTests = (check: (input: unknown) => void) =>
  Object.entries({
    assertion: run([review, "Done."], check),
    misspelt: run([misspelt, "Done."]),
    defect: run([TestModel.call("merge"), "Done."]),
    layer: run([review, "Done.", "Unused."])
  })
