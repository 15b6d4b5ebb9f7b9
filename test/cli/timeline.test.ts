import { existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Console, Effect } from "effect"
import { afterAll, expect, it } from "vitest"
import { type Options, timeline } from "../../src/cli/commands/timeline.ts"
import type { Timeline } from "../../src/cli/timelinePage.ts"
import { incident, toLines } from "./timelineRuns.ts"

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
