import { expect, it } from "vitest"
import { pages, programsOf, readmeProgram } from "../../scripts/manual.ts"
import { runCode } from "../examples/inProcess.ts"

it.for(pages.flatMap(programsOf))("$page shows what its program at line $line prints", async ({ code, output }) => {
  expect(await runCode(code)).toEqual({ code: 0, stdout: output, stderr: "" })
})

it("takes at most 12 lines, imports and model included, for three levels with a deadline and live progress", () => {
  const { code, output } = readmeProgram("Agent.run")
  const lines = code.trimEnd().split("\n")

  expect(lines.length).toBeLessThanOrEqual(12)
  expect(lines.filter((line) => line.length > 120 || line.includes(";"))).toEqual([])
  expect(code).toMatch(/timeout: .+onEvent/)
  expect(output).toContain("lead > researcher > checker")
})
