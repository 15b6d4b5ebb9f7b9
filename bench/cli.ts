// How long `troupe --help` takes to start, beside a program that only imports Effect. Run `npm run build` first.
import { execFile } from "node:child_process"
import { fileURLToPath } from "node:url"
import { promisify } from "node:util"
import { compare, printMachine, type Workload } from "./measure.ts"

const cwd = fileURLToPath(new URL("..", import.meta.url))

const node = (args: ReadonlyArray<string>, expected: string): Workload => ({
  run: async () => {
    const { stdout } = await promisify(execFile)(process.execPath, args, { cwd, env: {} })
    if (!stdout.includes(expected)) throw new Error(`node ${args.join(" ")} did not print "${expected}"`)
  }
})

printMachine()
await compare({
  name: "troupe --help, against importing effect",
  baseline: node(
    ["--input-type=module", "-e", 'import { Effect } from "effect"; console.log(typeof Effect)'],
    "object"
  ),
  subject: node(["dist/cli/main.js", "--help"], "timeline"),
  atMost: 1.5,
  clock: "wall"
})
