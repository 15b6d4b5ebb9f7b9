import { expect, it } from "vitest"
import { CallTree } from "../../src/cli/callTree.ts"

const call = { key: "0/0", parentKey: "0", path: [] }

it("keeps events whose start is missing, and ends open calls with the run", () => {
  const tree = new CallTree()
  tree.add({ _tag: "Progress", ...call, at: 5, text: "half way" })
  tree.finish("cancelled", 9)

  expect(tree.roots).toMatchObject([{ state: "cancelled", children: [{ state: "cancelled", start: 5, end: 9 }] }])
})

it("ends a wait with the next event of its call", () => {
  const tree = new CallTree()
  const request = { kind: "question", id: "q", path: [], question: "Which?" } as const

  expect(tree.add({ _tag: "InputRequested", ...call, at: 1, request }).state).toBe("waiting")
  expect(tree.add({ _tag: "Progress", ...call, at: 4, text: "on" })).toMatchObject({
    state: "running",
    marks: [{ kind: "wait", at: 1, until: 4 }, { kind: "progress" }]
  })
})

it("forgets the text of an attempt that is retried", () => {
  const tree = new CallTree()
  tree.add({ _tag: "TextDelta", ...call, at: 1, text: "Hel" })
  tree.add({ _tag: "Retrying", ...call, at: 2, attempt: 1, error: "cut" })

  expect(tree.add({ _tag: "TextDelta", ...call, at: 3, text: "Hello" }).output).toBe("Hello")
})

it("ends a wait at its own answer, and never reopens a call that has ended", () => {
  const tree = new CallTree()
  const ask = (id: string, at: number) =>
    tree.add({ _tag: "InputRequested", ...call, at, request: { kind: "question", id, path: [], question: "Which?" } })
  const node = ask("first", 1)
  ask("second", 2)

  tree.answered("first", 3)
  expect(node.state).toBe("waiting")
  tree.answered("second", 4)
  expect(node).toMatchObject({ state: "running", marks: [{ until: 2 }, { until: 4 }] })
  ask("third", 5)
  tree.finish("cancelled", 6)
  tree.answered("third", 7)
  expect(node.state).toBe("cancelled")
})
