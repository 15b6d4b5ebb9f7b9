import { readFileSync, writeFileSync } from "node:fs"
import { expect, it } from "vitest"
import { scratchFile } from "../durable/kit.ts"
import { launch } from "../launch.ts"
import { eventually, freePort, newDatabase, query, sharing } from "./kit.ts"

interface Step {
  readonly runner: string
  readonly run: string
  readonly step: string
  readonly at: number
}

const order = ["model before look", "look", "model before pay", "pay", "model before the end"]

it("finishes 100 runs on three runners while one is killed and another stops, and repeats no finished step", async () => {
  const [url, file] = [await newDatabase(), scratchFile("steps")]
  writeFileSync(file, "")
  const steps = (): Array<Step> =>
    readFileSync(file, "utf8")
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line))
  const begun = (runner: string, step: string) => steps().filter((each) => each.runner === runner && each.step === step)
  const start = async (name: string) => {
    const runner = await launch("test/cluster/runner.ts", [name, String(await freePort()), url, file])
    await runner.printed(/(ready)/)
    return runner
  }
  const [killed, stopped, survivor] = await Promise.all([start("killed"), start("stopped"), start("survivor")])
  await sharing(url, 3)

  const runs = Array.from({ length: 100 }, (_, at) => `run-${at}`)
  survivor.child.stdin.write(`${runs.slice(0, 60).join("\n")}\n`)
  await eventually(() => expect(begun("killed", "pay").length).toBeGreaterThan(2))
  killed.child.kill("SIGKILL")
  const killedAt = Date.now()
  const takenFrom = (runner: string) => {
    const all = steps()
    const held = new Set(all.filter((each) => each.runner === runner).map(({ run }) => run))
    const lastAt = (run: string) => all.findLastIndex((each) => each.run === run && each.runner === runner)
    return [...held].flatMap((run) => all.slice(lastAt(run) + 1).find((each) => each.run === run) ?? [])
  }
  await eventually(() => expect(takenFrom("killed").filter(({ at }) => at > killedAt)).not.toEqual([]))

  survivor.child.stdin.write(`${runs.slice(60).join("\n")}\n`)
  const isLate = ({ run }: Step) => runs.indexOf(run) >= 60
  await eventually(() => expect(begun("stopped", "look").filter(isLate).length).toBeGreaterThan(2))
  stopped.child.kill("SIGTERM")
  const stoppedAt = Date.now()
  expect(await stopped.ended).toMatchObject({ code: 0, stderr: "" })
  const exitedAfter = Date.now() - stoppedAt

  const states = "select state, count(*)::int as runs from troupe_runs group by state"
  await eventually(async () => expect(await query(url, states)).toEqual([{ state: "completed", runs: 100 }]))

  const all = steps()
  const unknown = await query<{ run_id: string }>(url, "select run_id from troupe_runs where outcome ilike '%unknown%'")
  for (const run of runs) {
    const own = all.filter((each) => each.run === run)
    const cutAt = own.findLastIndex(({ runner }) => runner === "killed")
    // Only the step that the kill cut off may come again, and never the payment.
    const isRetry = ({ step }: Step, at: number) => at === cutAt + 1 && step === own[cutAt]?.step && step !== "pay"
    const made = own.filter((each, at) => !isRetry(each, at)).map(({ step }) => step)
    const isUnknown = unknown.some(({ run_id }) => run_id === run)
    // A kill between the claim and the call leaves a payment unmade, and the model is told that nobody knows.
    const expected = isUnknown && !made.includes("pay") ? order.filter((step) => step !== "pay") : order
    expect(made, JSON.stringify(own)).toEqual(expected)
    if (isUnknown) expect(own[cutAt]?.step, JSON.stringify(own)).toMatch(/pay$/)
  }

  const failover = (runner: string, since: number) => {
    const delays = takenFrom(runner).flatMap(({ at }) => (at > since ? at - since : []))
    expect(delays).not.toEqual([])
    return `${delays.length} runs went on after ${Math.min(...delays)} to ${Math.max(...delays)} ms`
  }
  process.stdout.write(
    `Kill: ${failover("killed", killedAt)}. Stop: ${failover("stopped", stoppedAt)}; it took ${exitedAfter} ms.\n`
  )
})
