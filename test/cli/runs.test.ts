import { readdirSync } from "node:fs"
import { dirname } from "node:path"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Durable } from "effect-troupe/durable"
import { displayWidth } from "effect/cli/CliOutput"
import { freePort } from "../../examples/shared/freePort.ts"
import { toTable } from "../../src/cli/table.ts"
import { firstRequest, reaching, scratchFile } from "../durable/kit.ts"
import { commandSuite, inProcess } from "../operating/commands.ts"
import { clerkWith, liveRunner, onSqlite, refunding } from "../operating/kit.ts"
import { complaint, shell } from "./shell.ts"

const { file, troupe } = shell("test/cli/withLibrary.ts")

commandSuite(onSqlite)

it.live("approves from another process, whose exit code tells what check found", () =>
  Effect.gen(function* () {
    const [site, clerk] = [yield* onSqlite, clerkWith(refunding())]
    const onRunner = yield* liveRunner(site, clerk)
    const request = yield* onRunner(Effect.flatMap(Durable.start(clerk, "Go", { runId: "run" }), firstRequest))
    const runs = (...args: Array<string>) => Effect.promise(() => troupe("runs", ...args, "--db", site.db))
    const module = yield* Effect.promise(() => file("agent.mjs", 'export default Agent.make("clerk", {})'))

    const { code, stderr, stdout } = yield* runs("check", module, "--json")
    expect([code, stderr, JSON.parse(stdout)]).toMatchObject([1, "", [{ runId: "run" }]])
    expect(yield* runs("approve", "run", request)).toMatchObject({ code: 0, stderr: "" })
    yield* onRunner(reaching("run", "completed"))
  })
)

it("says that a file is missing, and does not make it", async () => {
  const filename = scratchFile()
  expect(complaint(await troupe("runs", "list", "--db", filename))).toContain("there is no such file")
  expect(readdirSync(dirname(filename))).toEqual([])
})

it.live.each<[string, string]>([
  ["--db=", "--db"],
  ["--db=postgres://ann:hunter2@127.0.0.1:PORT/runs", "Cannot connect to PostgreSQL at 127.0.0.1:"],
  ["--db=postgres://ann@127.0.0.1:PORT/runs?password=hunter2", "Cannot connect to PostgreSQL at 127.0.0.1:"],
  ["--db=postgres://ann:12/hunter2@127.0.0.1:PORT/runs", "percent-encode"],
  ["--db=postgres://ann:hunter2#1@127.0.0.1:PORT/runs", "percent-encode"],
  ["--db=mysql://ann:hunter2@127.0.0.1:PORT/runs", "neither a path nor a PostgreSQL URL"],
  ["--db=ann:hunter2@127.0.0.1:PORT/runs", "neither a path nor a PostgreSQL URL"],
  ["--db=host=127.0.0.1 password=hunter2", "neither a path nor a PostgreSQL URL"],
  ["postgres://ann:hunter2@127.0.0.1:PORT/runs", "see troupe runs list --help"]
])("says what is wrong with %j, and never the password", ([argument, why]) =>
  Effect.gen(function* () {
    const port = String(yield* Effect.promise(freePort))
    const { failure } = yield* inProcess("runs", "list", argument.replace("PORT", port))
    expect(failure).toContain(why)
    expect(failure).not.toContain("hunter2")
  })
)

it("fits a table to a narrow terminal, and never cuts an id", () => {
  const id = "8c1f0d52-7d4e-4c53-9a55-0f1f6d0a3b77"
  const at = (columns: number) => toTable(["RUN", "STATUS", "DETAIL"], [[id, "waiting", "返金".repeat(50)]], columns)

  expect(at(80)).toMatch(new RegExp(`^RUN +STATUS +DETAIL\n${id}  waiting  返金.*…$`))
  expect(at(50)).toMatch(new RegExp(`^RUN +${id}\nSTATUS +waiting\nDETAIL +返金.*…$`))
  for (const columns of [50, 80])
    expect(Math.max(...at(columns).split("\n").map(displayWidth))).toBeLessThanOrEqual(columns)
})
