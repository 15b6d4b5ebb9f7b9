// This tree beside an earlier commit: `npx tsx bench/against.ts <commit> [suite…] [--rounds 3]`.
// The two trees run their own suites in turn, and the medians of each figure that both print are compared.
import { execFileSync, spawnSync } from "node:child_process"
import { mkdtempSync, rmSync, symlinkSync } from "node:fs"
import { tmpdir } from "node:os"
import { join, resolve } from "node:path"
import { parseArgs } from "node:util"
import { median, printMachine } from "./measure.ts"

const suites: Record<string, ReadonlyArray<string>> = {
  peers: ["bench/peers/table.ts", "--only", "troupe", "--rounds", "1"],
  ...Object.fromEntries(
    ["parked", "loop", "catalog", "events", "cli", "durable"].map((name) => [name, [`bench/${name}.ts`]])
  )
}

/** Two runs of one tree differ by about this much, so only a larger ratio counts as slower. */
const noise = 1.1

const { positionals, values } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: "string", default: "3" } }
})
const [commit, ...chosen] = positionals
if (commit === undefined) throw new Error("Name the commit to compare with")

const earlier = mkdtempSync(join(tmpdir(), "troupe-bench-"))
process.on("exit", () => rmSync(earlier, { recursive: true }))
const archive = execFileSync("git", ["archive", "--end-of-options", commit], { maxBuffer: Infinity })
execFileSync("tar", ["-x", "-C", earlier], { input: archive })
symlinkSync(resolve("node_modules"), join(earlier, "node_modules"))
const trees = [earlier, resolve()]
for (const cwd of trees) execFileSync("npm", ["run", "build"], { cwd })

/** The costs that a suite prints, by name. A rate is turned into a cost, so that less is always better. */
const figuresOf = (cwd: string, suite: string, args: ReadonlyArray<string>): Array<readonly [string, number]> => {
  const env = { ...process.env, TSX_TSCONFIG_PATH: suite === "parked" ? "bench/tsconfig.json" : "tsconfig.json" }
  const flags = ["--expose-gc", "--max-old-space-size=4096", "--import", "tsx"]
  const { stderr, stdout } = spawnSync(process.execPath, [...flags, ...args], { cwd, env, encoding: "utf8" })
  const figures = stdout.split("\n").flatMap((line): Array<readonly [string, number]> => {
    const [, name, first, unit, second] = /^(?:met|MISSED) +(.*): ([\d.]+) (\S+) → ([\d.]+)/.exec(line) ?? []
    if (name !== undefined)
      return [
        [`${name}, first (${unit})`, Number(first)],
        [`${name}, second (${unit})`, Number(second)]
      ]
    const [, title, ours = ""] = /^(.*): troupe ([\d.,]+)$/.exec(line) ?? []
    if (title === undefined) return []
    const figure = Number(ours.replaceAll(",", ""))
    return [title.endsWith("a second") ? [`µs for one of the ${title}`, 1e6 / figure] : [title, figure]]
  })
  if (figures.length === 0) throw new Error(`The suite "${suite}" printed no figure in ${cwd}:\n${stderr}`)
  return figures
}

printMachine()
for (const suite of chosen.length > 0 ? chosen : Object.keys(suites)) {
  const args = suites[suite]
  if (args === undefined) throw new Error(`There is no suite "${suite}"; choose from ${Object.keys(suites).join(", ")}`)
  const sides = trees.map((cwd) => ({ cwd, samples: new Map<string, Array<number>>() }))
  for (let round = 0; round < Number(values.rounds); round++) {
    for (const { cwd, samples } of round % 2 === 0 ? sides : sides.toReversed()) {
      for (const [name, figure] of figuresOf(cwd, suite, args))
        samples.set(name, [...(samples.get(name) ?? []), figure])
    }
  }
  for (const name of sides[0]?.samples.keys() ?? []) {
    const [before = NaN, now = NaN] = sides.map(({ samples }) => median(samples.get(name) ?? []))
    if (Number.isNaN(now)) continue
    const isSlower = now / before > noise
    const [from, to] = [before, now].map((figure) => Number(figure.toPrecision(3)))
    console.log(`${isSlower ? "SLOWER" : "ok    "} ${suite}: ${name}: ${from} → ${to}, ${(now / before).toFixed(2)}×`)
    if (isSlower) process.exitCode = 1
  }
}
