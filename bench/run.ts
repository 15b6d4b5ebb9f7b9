// `npm run bench [suite…]`: every benchmark, or those named, each in a process of its own.
import { spawnSync } from "node:child_process"

const suites = [
  "peers/table",
  "parked",
  "loop",
  "long",
  "catalog",
  "events",
  "cli",
  "durable",
  "waiting",
  "threads",
  "soak"
]

const chosen = process.argv.slice(2).map((name) => (name === "peers" ? "peers/table" : name))
for (const suite of chosen.length > 0 ? chosen : suites) {
  if (!suites.includes(suite)) throw new Error(`There is no benchmark "${suite}"; choose from ${suites.join(", ")}`)
  console.log(`\n${suite}`)
  // The loader of the source wraps every closure, so what counts heap runs on the built package, as the peers' table does.
  const env = { ...process.env, TSX_TSCONFIG_PATH: suite === "parked" ? "bench/tsconfig.json" : "tsconfig.json" }
  const args = ["--expose-gc", "--max-old-space-size=4096", "--import", "tsx", `bench/${suite}.ts`]
  const command = suite === "threads" ? "scripts/with-postgres.sh" : process.execPath
  if (suite === "threads") args.unshift(process.execPath)
  if (spawnSync(command, args, { env, stdio: "inherit" }).status !== 0) process.exitCode = 1
}
