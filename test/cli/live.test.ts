import { displayWidth } from "effect/cli/CliOutput"
import { expect, it } from "vitest"
import { CallTree } from "../../src/cli/callTree.ts"
import { toRows } from "../../src/cli/treeRows.ts"

const viewport = { columns: 80, rows: 24, colour: false, now: 1500 }
const under = (key: string, at = 0) => ({ key, parentKey: "0", path: [], at })

const treeOf = (...names: Array<string>) => {
  const tree = new CallTree()
  tree.add({ _tag: "AgentStarted", key: "0", path: [], at: 0, agentId: "lead", input: [] })
  for (const name of names) tree.add({ _tag: "ToolStarted", ...under(name), name, input: {} })
  return tree
}

it("never makes a row wider than the terminal, nor splits a character", () => {
  const tree = treeOf("查询天气的工具👩‍💻")
  tree.add({ _tag: "Progress", ...under("查询天气的工具👩‍💻"), text: "正在👩‍💻\n读取\t👩‍💻报告".repeat(9) })

  for (let columns = 1; columns < 90; columns++) {
    for (const row of toRows(tree, { ...viewport, columns, colour: true })) {
      expect(displayWidth(row)).toBeLessThanOrEqual(columns)
      expect(row.replaceAll("👩‍💻", "")).not.toMatch(/👩|💻|\n|\t/u)
    }
  }
})

it("keeps running and failed calls in view when there is no room for all", () => {
  const tree = treeOf("slow", "broken", "a", "b", "c")
  const parts = [{ type: "text", text: "no disk" }] as const
  tree.add({ _tag: "ToolFinished", ...under("broken", 200), name: "broken", parts, error: "Failed" })
  for (const name of ["a", "b", "c"]) tree.add({ _tag: "ToolFinished", ...under(name, 100), name, parts: [] })

  expect(toRows(tree, { ...viewport, rows: 4 })).toEqual([
    "• lead 1.5s",
    "├ • slow 1.5s",
    "├ ✗ broken 0.2s  no disk",
    "… and 3 more"
  ])
})
