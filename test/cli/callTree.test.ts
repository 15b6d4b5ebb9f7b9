import { expect, it } from "vitest"
import { CallTree } from "../../src/cli/callTree.ts"

const call = { key: "0/0", parentKey: "0", path: [] }

it("keeps events whose start is missing, and ends open calls with the run", () => {
  const tree = new CallTree()
  tree.add({ _tag: "Progress", ...call, at: 5, text: "half way" })
  tree.finish("cancelled", 9)

  expect(tree.roots).toMatchObject([{ state: "cancelled", children: [{ state: "cancelled", start: 5, end: 9 }] }])
})

const ask = (tree: CallTree, id: string, at: number) =>
  tree.add({ _tag: "InputRequested", ...call, at, request: { kind: "question", id, path: [], question: "Which?" } })

const answer = (tree: CallTree, requestId: string, at: number) =>
  tree.add({ _tag: "InputAnswered", ...call, at, requestId, answer: `For ${requestId}` })

it("ends each wait at its own answer, whatever else its call says meanwhile", () => {
  const tree = new CallTree()
  ask(tree, "first", 1)
  ask(tree, "second", 2)

  expect(tree.add({ _tag: "Progress", ...call, at: 3, text: "on" }).state).toBe("waiting")
  expect(answer(tree, "second", 4).state).toBe("waiting")
  expect(answer(tree, "first", 5)).toMatchObject({
    state: "running",
    marks: [{ until: 5, answer: "For first" }, { until: 4, answer: "For second" }, { kind: "progress" }]
  })
})

it("ends the waits of an attempt that is retried", () => {
  const tree = new CallTree()
  ask(tree, "first", 1)

  expect(tree.add({ _tag: "Retrying", ...call, at: 2, attempt: 1, error: "cut" })).toMatchObject({
    state: "running",
    marks: [{ kind: "wait", until: 2 }, { kind: "retry" }]
  })
})

it("forgets the text of an attempt that is retried", () => {
  const tree = new CallTree()
  tree.add({ _tag: "TextDelta", ...call, at: 1, text: "Hel" })
  tree.add({ _tag: "Retrying", ...call, at: 2, attempt: 1, error: "cut" })

  expect(tree.add({ _tag: "TextDelta", ...call, at: 3, text: "Hello" }).output).toBe("Hello")
})

it("ends every wait with its call, which a late answer does not reopen", () => {
  const tree = new CallTree()
  ask(tree, "first", 1)
  ask(tree, "second", 2)
  tree.finish("cancelled", 6)

  expect(answer(tree, "second", 7)).toMatchObject({ state: "cancelled", marks: [{ until: 6 }, { until: 6 }] })
})
