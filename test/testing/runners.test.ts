import { readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { root } from "../bundle.ts"
import { launchWithTsx } from "../launch.ts"

const folder = "test/testing/runners"

/** The place of the line that ends with the comment `mark`. */
const lineOf = (file: string, mark: string) => {
  const lines = readFileSync(join(root, folder, file), "utf8").split("\n")
  return `${file}:${lines.findIndex((line) => line.endsWith(`// ${mark}`)) + 1}`
}

/** For each failure in a report, the first line that it shows in any TypeScript file. */
const placesIn = (failures: ReadonlyArray<string>, frame: RegExp) => failures.map((text) => frame.exec(text)?.[1])

const expected = (file: string) => [
  lineOf(file, "assertion"),
  ...["misspelt", "defect", "layer"].map((mark) => lineOf("wrong.ts", mark))
]

it("vitest shows the user's own line for each strict failure, and the diff of an assertion", async () => {
  const args = ["run", "--root", root, "--config", `${folder}/vitest.config.ts`]
  const { code, stderr } = await launchWithTsx("node_modules/vitest/vitest.mjs", args, { NO_COLOR: "1" }).ended
  const failures = stderr.split(/^ FAIL /m).slice(1)

  expect(code).toBe(1)
  expect(placesIn(failures, /❯ .*?(\w+\.ts:\d+)/), stderr).toEqual(expected("inVitest.ts"))
  expect(failures[0]).toMatch(/- +"diff": "\+2",\n\+ +"diff": "\+1"/)
})

it("node:test does so too", async () => {
  const { code, stdout } = await launchWithTsx(`${folder}/inNode.ts`, [], { NODE_OPTIONS: "--test-reporter=tap" }).ended
  const failures = stdout.split(/^not ok /m).slice(1)

  expect(code).toBe(1)
  expect(placesIn(failures, /stack: [^]*?(\w+\.ts:\d+)/), stdout).toEqual(expected("inNode.ts"))
  expect(failures[0]).toMatch(/\+ +diff: '\+1'\n *- +diff: '\+2'/)
})
