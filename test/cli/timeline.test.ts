import { existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Console, Effect } from "effect"
import { afterAll, expect, it } from "vitest"
import { type Options, timeline } from "../../src/cli/commands/timeline.ts"
import type { Timeline } from "../../src/cli/timelinePage.ts"
import { failing, guarded, incident, lasting, released, restarted, toLines } from "./timelineRuns.ts"

const root = mkdtempSync(join(tmpdir(), "timeline-"))
afterAll(() => rmSync(root, { recursive: true }))

const events = await incident()
const lines = toLines(events)

const saved = (content: string | Uint8Array) => {
  const file = join(mkdtempSync(join(root, "run-")), "run.jsonl")
  writeFileSync(file, content)
  return file
}

const draw = async (content: string | Uint8Array, json = false) => {
  const file = saved(content)
  const output = file.replace(/jsonl$/, "html")
  const [stdout, stderr]: [Array<string>, Array<string>] = [[], []]
  const recorder = { ...console, log: (line: string) => stdout.push(line), error: (line: string) => stderr.push(line) }
  await Effect.runPromise(Effect.provideService(timeline({ file, json }), Console.Console, recorder))
  const data: Timeline = JSON.parse(/application\/json">(.*?)<\/script>/.exec(readFileSync(output, "utf8"))?.[1] ?? "")
  return { ...data, output, stdout, stderr }
}

const refusal = async (options: Omit<Options, "json">) =>
  (await Effect.runPromise(Effect.flip(timeline({ ...options, json: false })))).message

const whole = await draw(lines)

it("writes the page beside the events, with each call under its caller in the order they began", () => {
  expect(whole).toMatchObject({ stdout: [whole.output], stderr: [] })
  expect(whole.rows.map((row) => `${row.level} ${row.kind === "model" ? "model" : row.label}`).join(", ")).toBe(
    "1 lead, 2 model, 2 analyst, 3 model, 3 logs, 4 model, 4 search_logs, 4 model, 3 read_metrics, 3 model, " +
      "2 model, 2 operator, 3 model, 3 roll_back, 3 model, 2 model"
  )
})

it("gives a model step the results it read and the calls it made", () => {
  expect(whole.rows.filter(({ kind, level }) => kind === "model" && level === 2)).toMatchObject([
    { input: "Checkout is slow. Mend it.", output: "→ analyst: Why is checkout slow?" },
    { input: "← analyst: The connection pool is too small since v42.", output: "→ operator: Roll checkout back." },
    { input: "← operator: Rolled back.", output: "v42 shrank the pool. Checkout is back on v41." }
  ])
})

it("draws a wait for a person from the question to the answer", () => {
  const [at, until] = events.filter(({ _tag }) => _tag.startsWith("Input")).map((event) => event.at)

  expect(whole.rows.find(({ label }) => label === "roll_back")?.marks[0]).toMatchObject({ at, until, answer: true })
})

it.each([
  ["a byte-order mark", `\ufeff${lines}`],
  ["CRLF and blank lines", `\r\n${lines.replaceAll("\n", "\r\n \r\n")}`],
  ["no last newline", lines.trimEnd()],
  ["UTF-16LE", Buffer.from(`\ufeff${lines}`, "utf16le")],
  ["UTF-16BE", Buffer.from(`\ufeff${lines}`, "utf16le").swap16()],
  ["UTF-16 and no mark", Buffer.from(lines, "utf16le")],
  ["tags of a later version", `{"_tag":"Dreamed","key":"x"}\n${lines}`]
])("draws the same from a file with %s", async (_, content) => {
  expect(await draw(content)).toMatchObject({ rows: whole.rows, notices: [] })
})

it("draws a file that a crash cut short, and says so", async () => {
  const asked = events.findIndex(({ _tag }) => _tag === "InputRequested")
  const { rows, notices, stderr } = await draw(toLines(events.slice(0, asked + 2)).slice(0, -20))

  expect(notices).toEqual([`The file is cut short in line ${asked + 2}. The run is drawn up to there.`])
  expect(stderr).toEqual(notices)
  expect(rows[0]?.state).toBe("unfinished")
  expect(rows.find(({ label }) => label === "roll_back")?.state).toBe("waiting")
})

it("names a damaged line and draws the rest, also with --json", async () => {
  const { rows, output, stdout } = await draw(`\n{"_tag":"ToolStarted"}\n${lines}`, true)

  expect(rows).toEqual(whole.rows)
  expect(stdout.map((line) => JSON.parse(line))).toEqual([
    { output, events: events.length, calls: 16, notices: ["Line 2 is not an event, and is left out."] }
  ])
})

it("keeps two runs in one file apart", async () => {
  const { rows } = await draw(lines + toLines(await incident()))

  expect(rows.filter(({ level }) => level === 1).map(({ inputTokens }) => inputTokens)).toEqual([3440, 3440])
})

const outline = ({ rows }: Timeline) => rows.map(({ label, level, state }) => `${level} ${label} ${state}`)

it("opens what 0.1.0 wrote whole, with each step before its call and each run apart", async () => {
  const drawn = await draw(released)

  expect(drawn.notices).toEqual(["The file holds 3 runs. Each is drawn from its own start."])
  expect(outline(drawn)).toEqual([
    "1 lead done",
    "2 model: test done",
    "2 pay done",
    "2 model: test done",
    "1 lead unfinished",
    "1 lead done",
    "2 model: test done"
  ])
})

it("draws a guard's calls under the run that they guard, in each of two runs", async () => {
  const run = toLines(await guarded())
  const drawn = await draw(run + run)
  const one = ["1 lead", "2 screen", "3 model: m", "2 model: m", "2 nest", "3 inner", "4 screen", "5 model: m"]
  const all = [...one, "4 model: m", "2 model: m"].map((row) => `${row} done`)

  expect(outline(drawn)).toEqual([...all, ...all])
  expect(drawn.rows.filter(({ label }) => label === "nest")).toMatchObject([{ cost: 0.024 }, { cost: 0.024 }])
})

it("begins a new run at its guard's calls, though the run before it has no end", async () => {
  const run = await guarded()
  const { rows } = await draw(toLines([...run.slice(0, -1), ...run]))

  expect(rows.map((row) => row.run)).toEqual([...Array<number>(10).fill(1), ...Array<number>(10).fill(2)])
})

it("says so when runs were written at the same time, and cannot be told apart", async () => {
  const { notices } = await draw(toLines(events.flatMap((event) => [event, event])))

  expect(notices.at(-1)).toContain("overlap")
})

it("draws a restarted agent as one call, which ends as its last attempt did", async () => {
  const { notices, rows } = await draw(toLines(await restarted()))
  const helper = rows.find(({ label }) => label === "helper")

  expect(notices).toEqual([])
  expect(helper).toMatchObject({ state: "done", output: "Helped.", marks: [{ kind: "retry" }] })
  expect(helper).not.toHaveProperty("reason")
})

it("counts the tokens of a step whose calls were cut off", async () => {
  const drawn = await draw(toLines(await failing({ timeout: 80 })))

  expect(outline(drawn)).toEqual(["1 lead failed", "2 model done", "2 work cancelled"])
  expect(drawn.rows[0]).toMatchObject({ inputTokens: 100, outputTokens: 10, cost: 0.012 })
})

it("counts a summariser's tokens before its run has ended", async () => {
  const { rows } = await draw(toLines((await lasting()).slice(0, -1)))

  expect(rows[0]).toMatchObject({ state: "unfinished", inputTokens: 500, cost: 0.06 })
})

it.each(["", "\r\n", "hello", '{"name":"a card"}', '{"_tag":"Age'])(
  "refuses %j, which holds no events",
  async (text) => {
    const file = saved(text)

    expect(await refusal({ file })).toContain(`${file} holds no events`)
    expect(existsSync(file.replace(/jsonl$/, "html"))).toBe(false)
  }
)

it("names the path that it cannot read or write", async () => {
  const missing = join(root, "missing", "run")

  expect(await refusal({ file: missing })).toContain(`Cannot read ${missing}: no such file`)
  expect(await refusal({ file: saved(lines), output: root })).toContain(`Cannot write ${root}: it is a folder`)
})

it("never writes the page over the events", async () => {
  const file = saved(lines)
  symlinkSync(file, `${file}.link`)

  expect(await refusal({ file, output: `${file}.link` })).toContain("would replace the events")
  expect(readFileSync(file, "utf8")).toBe(lines)
})
