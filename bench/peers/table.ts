// Us beside the peers: a fresh process for each cell, interleaved rounds, medians. Arguments choose rows.
import { execFileSync } from "node:child_process"
import { tmpdir } from "node:os"
import { parseArgs } from "node:util"
import { median, printMachine } from "../measure.ts"

type Figures = (contender: string) => number

interface Row {
  readonly title: string
  readonly contenders: ReadonlyArray<string>
  readonly command: (contender: string, row: string) => ReadonlyArray<string>
  /** The most that our figure may be, or with `moreIsBetter` the least. */
  readonly must: (of: Figures) => number
  readonly aim: (of: Figures) => number
  readonly moreIsBetter?: boolean
}

const cell = (file: string) => (contender: string, row: string) => [
  "--expose-gc",
  "--import",
  "tsx",
  `bench/peers/${file}`,
  contender,
  row
]

const loop = {
  contenders: ["troupe", "bare", "pi", "ai", "openai", "langchain", "mastra"],
  command: cell("loopCell.ts")
}
const wire = { contenders: ["troupe", "bare", "sdk"], command: cell("wireCell.ts") }

const importing = (name: string): Array<string> => [
  "--input-type=module",
  "--eval",
  `const start = performance.now(); await import("${name === "troupe" ? "effect-troupe" : name}"); console.log(performance.now() - start)`
]

const rows: Record<string, Row> = {
  steps: { ...loop, title: "10 steps, µs a step", must: (of) => of("ai") / 2, aim: (of) => of("pi") },
  parallel: { ...loop, title: "100 parallel calls, µs a call", must: (of) => of("ai"), aim: (of) => of("pi") },
  growth: { ...loop, title: "a step at 200 steps over one at 20", must: () => 1.5, aim: () => 1.1 },
  tools: { ...loop, title: "1,000 tools, µs a step", must: (of) => of("pi") * 1.5, aim: (of) => of("pi") / 2 },
  parked: { ...loop, title: "a parked run, kB of heap", must: (of) => of("ai"), aim: (of) => of("pi") },
  calls: {
    ...wire,
    title: "remote calls a second",
    must: (of) => of("sdk") * 1.5,
    aim: (of) => of("sdk") * 3,
    moreIsBetter: true
  },
  events: { ...wire, title: "1,000 remote events, ms", must: (of) => of("sdk") / 20, aim: (of) => of("sdk") / 100 },
  import: {
    contenders: ["troupe", "effect"],
    command: importing,
    title: "import, ms",
    must: (of) => of("effect") * 1.25,
    aim: (of) => of("effect")
  }
}

const { positionals, values } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: "string", default: "3" }, only: { type: "string" } }
})

// Nothing else is inherited, so no peer finds a key or a setting that would turn its telemetry on.
const env = {
  TMPDIR: tmpdir(),
  TSX_TSCONFIG_PATH: "bench/tsconfig.json",
  MASTRA_TELEMETRY_DISABLED: "1",
  OPENAI_AGENTS_DISABLE_TRACING: "1",
  LANGSMITH_TRACING: "false"
}

const measure = (args: ReadonlyArray<string>): number => {
  const figure = Number(
    execFileSync(process.execPath, args, { env, encoding: "utf8", timeout: 300_000 }).trim().split("\n").at(-1)
  )
  if (!(figure > 0)) throw new Error(`No figure came from: node ${args.join(" ")}`)
  return figure
}

const show = (figure: number): string => Number(figure.toPrecision(3)).toLocaleString("en")

printMachine()
for (const name of positionals.length > 0 ? positionals : Object.keys(rows)) {
  const row = rows[name]
  if (row === undefined) throw new Error(`There is no row "${name}"; choose from ${Object.keys(rows).join(", ")}`)
  const contenders = row.contenders.filter((contender) => values.only?.split(",").includes(contender) ?? true)
  const samples = new Map(contenders.map((contender) => [contender, new Array<number>()]))
  for (let round = 0; round < Number(values.rounds); round++) {
    for (const contender of round % 2 === 0 ? contenders : contenders.toReversed()) {
      samples.get(contender)?.push(measure(row.command(contender, name)))
    }
  }
  const of: Figures = (contender) => median(samples.get(contender) ?? [])
  const verdict = (target: number): string =>
    Number.isNaN(target + of("troupe"))
      ? "not compared"
      : `${(row.moreIsBetter ? of("troupe") >= target : of("troupe") <= target) ? "met" : "MISSED"} (${show(target)})`
  console.log(`${row.title}: ${contenders.map((contender) => `${contender} ${show(of(contender))}`).join(", ")}`)
  console.log(`  must ${verdict(row.must(of))}, aim ${verdict(row.aim(of))}`)
  if (verdict(row.must(of)).startsWith("MISSED")) process.exitCode = 1
}
