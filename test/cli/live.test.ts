import { displayWidth } from "effect/cli/CliOutput"
import type { AgentEvent } from "effect-troupe"
import { expect, it } from "vitest"
import { CallTree } from "../../src/cli/callTree.ts"
import { toRows } from "../../src/cli/treeRows.ts"
import { failing, lasting, queued } from "./timelineRuns.ts"

const viewport = { columns: 80, rows: 24, colour: false, now: 1500 }
const under = (position: number, at = 0) => ({ key: `0/${position}`, parentKey: "0", path: [], at })

const treeOf = (...names: Array<string>) => {
  const tree = new CallTree()
  tree.add({ _tag: "AgentStarted", key: "0", path: [], at: 0, agentId: "lead", input: [] })
  names.forEach((name, position) => tree.add({ _tag: "ToolStarted", ...under(position), name, input: {} }))
  return tree
}

it("never makes a row wider than the terminal, nor splits a character", () => {
  const tree = treeOf("查询天气的工具👩‍💻")
  tree.add({ _tag: "Progress", ...under(0), text: "正在👩‍💻\n读取\t👩‍💻报告".repeat(9) })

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
  tree.add({ _tag: "ToolFinished", ...under(1, 200), name: "broken", parts, error: "Failed" })
  ;["a", "b", "c"].forEach((name, at) => tree.add({ _tag: "ToolFinished", ...under(2 + at, 100), name, parts: [] }))

  expect(toRows(tree, { ...viewport, rows: 4 })).toEqual([
    "• lead 1.5s",
    "├ • slow 1.5s",
    "├ ✗ broken 0.2s  no disk",
    "… and 3 more"
  ])
})

const rowsOf = (events: ReadonlyArray<AgentEvent>) => {
  const tree = new CallTree()
  for (const event of events) tree.add(event)
  return toRows(tree, { ...viewport, columns: 200 })
}

it("shows a handoff, a compaction, a refused answer and the cost", async () => {
  expect(rowsOf(await lasting())).toEqual([
    "✓ triage → billing 0.4s 550 tokens, cost 0.06",
    "├ ✓ m 0.1s 110 tokens, cost 0.012",
    "├ ✓ transfer_to_billing 0.0s",
    "├ ✓ m (billing) 0.1s 110 tokens, cost 0.012",
    "├ ✓ work 0.1s",
    "├ ✓ compaction 0.1s 110 tokens, cost 0.012  summarised 5 messages and kept 0",
    expect.stringMatching(/^├ ✓ m \(billing\) 0.1s 110 tokens, cost 0.012  retry: /),
    "└ ✓ m (billing) 0.1s 110 tokens, cost 0.012"
  ])
})

it("shows why an agent failed", async () => {
  expect(rowsOf(await failing())[0]).toMatch(/^✗ lead .*no such model/)
})

it("leaves the wait for a permit out of a call's time", async () => {
  expect(rowsOf(await queued()).filter((row) => row.includes("work"))).toEqual(Array(6).fill("├ ✓ work 0.1s"))
})
