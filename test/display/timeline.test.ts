import { Effect } from "effect"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { afterAll, expect, it, onTestFinished } from "vitest"
import { timeline } from "../../src/cli/commands/timeline.ts"
import { echoes, failing, incident, lasting, queued, released, resumed, toLines } from "../cli/timelineRuns.ts"
import { startBrowser } from "./browser.ts"

const browser = await startBrowser()
const root = mkdtempSync(join(tmpdir(), "timeline-"))
afterAll(async () => {
  await browser.close()
  rmSync(root, { recursive: true })
})

const run = toLines(await incident(2))

/** Every test also fails if its page asks for anything but itself, or reports an error. */
const open = async (lines: string) => {
  const folder = mkdtempSync(join(root, "run-"))
  const [file, output] = [join(folder, "run.jsonl"), join(folder, "run.html")]
  writeFileSync(file, lines)
  await Effect.runPromise(timeline({ file, output, json: false }))

  const url = pathToFileURL(output).href
  const page = await browser.newPage({ offline: true, viewport: { width: 1100, height: 600 } })
  const faults: Array<string> = []
  page.setDefaultTimeout(15_000)
  page.on("pageerror", (error) => faults.push(error.message))
  page.on("console", (message) => faults.push(message.text()))
  await page.route("**", (route) => {
    if (route.request().url() === url) return route.continue()
    faults.push(`request for ${route.request().url()}`)
    return route.abort()
  })
  onTestFinished(async () => {
    await page.close()
    expect(faults).toEqual([])
  })
  await page.goto(url)

  const press = async (...keys: Array<string>) => {
    for (const key of keys) await page.keyboard.press(key)
  }
  const rows = page.getByRole("treeitem")
  const row = (name: string) => rows.filter({ hasText: name })
  const box = async (name: string, part: string) => {
    const { x = NaN, width = NaN } = (await row(name).locator(part).boundingBox()) ?? {}
    return { left: x, right: x + width }
  }
  const details = page.getByRole("region", { name: "Details" })
  const selected = page.getByRole("treeitem", { selected: true })
  const labels = () => rows.locator(".label").allTextContents()
  const summary = () => page.locator("#summary").innerText()
  return { page, faults, press, rows, row, box, details, selected, labels, summary }
}

it("draws parallel calls side by side and later ones after, with retries, failures and waits marked", async () => {
  const { page, row, box } = await open(run)

  expect((await box("read_metrics", ".bar")).left).toBeLessThan((await box("search_logs", ".bar")).right)
  expect((await box("operator", ".bar")).left).toBeGreaterThan((await box("analyst", ".bar")).right)
  const wait = await box("roll_back", ".wait")
  expect(wait.right - wait.left).toBeGreaterThan(10)
  expect(wait.right).toBeLessThan((await box("roll_back", ".bar")).right)
  expect(await row("1 retry").locator(".retry").isVisible()).toBe(true)
  expect(await row("failed").innerText()).toContain("read_metrics")
  expect((await page.locator("#ticks span").allInnerTexts()).length).toBeGreaterThan(2)
})

it("says how a wait for a person ended", async () => {
  const { details, row } = await open(run)
  await row("roll_back").click()

  expect(await details.innerText()).toMatch(/asked: .+ \(approved after [\d.]+ m?s\)/)
})

it("shows a call's input, output and usage on a click", async () => {
  const { row, details } = await open(run)

  await row("analyst").click()
  expect(await details.innerText()).toMatch(/Tokens in\s+1,350\s+Tokens out\s+150.+Why is checkout slow.+too small/s)
  await row("read_metrics").click()
  expect(await details.innerText()).toMatch(/"service".+Error.+answered 503/s)
})

it("can be walked, folded, read and zoomed by keyboard alone", async () => {
  const { page, press, rows, box, selected, details } = await open(run)

  await press("ArrowDown", "ArrowDown", "ArrowLeft")
  expect(await selected.innerText()).toContain("analyst")
  expect(await selected.getAttribute("aria-expanded")).toBe("false")
  expect(await rows.count()).toBe(9)
  await press("ArrowRight", "ArrowRight")
  expect(await selected.getAttribute("aria-level")).toBe("3")
  expect(await page.getByRole("tree").getAttribute("aria-activedescendant")).toBe(await selected.getAttribute("id"))

  await press("Home", "ArrowLeft", "n", "Enter")
  expect(await details.and(page.locator(":focus")).innerText()).toContain("answered 503")
  await press("Escape", "z")
  expect((await box("read_metrics", ".bar")).right).toBeCloseTo((await box("read_metrics", ".track")).right, 0)
})

it("follows the reader's light or dark scheme", async () => {
  const { page } = await open(run)
  const background = async (colorScheme: "light" | "dark") => {
    await page.emulateMedia({ colorScheme })
    return page.evaluate("getComputedStyle(document.body).backgroundColor")
  }

  expect(await background("light")).toBe("rgb(255, 255, 255)")
  expect(await background("dark")).toBe("rgb(18, 21, 28)")
})

it("shows markup from an agent as text", async () => {
  const text = `</script><!--<script></style><img src=x onerror="document.title=1"> &amp; $& 你好\u2028`
  const events = await echoes(text, 2)
  const { page, rows, details } = await open(
    toLines(events.map((event) => (event._tag === "ToolStarted" ? { ...event, name: text } : event)))
  )

  expect(await details.locator("pre").allTextContents()).toEqual([text, text])
  await rows.nth(2).click()
  expect(await rows.nth(2).locator(".label").textContent()).toBe(text)
  expect(await details.locator("pre").last().textContent()).toBe(text)
  expect(await page.locator("img").count()).toBe(0)
  expect(await page.title()).toBe("run.jsonl")
})

it("has a policy that refuses any other script, and even a picture beside it", async () => {
  const { page, faults } = await open(run)

  await page.evaluate(`
    document.body.append(Object.assign(document.createElement("script"), { text: "document.title = 'ran'" }))
    new Promise((onerror) => Object.assign(new Image(), { onerror, src: "beside.png" })).then(() => {})
  `)
  await expect.poll(() => faults.filter((fault) => fault.includes("Content Security Policy")).length).toBe(2)
  expect(await page.title()).toBe("run.jsonl")
  expect(faults.splice(0)).toHaveLength(2)
})

it("says on the page that a file was cut short", async () => {
  const { page, row } = await open(run.slice(0, -10))

  expect(await page.getByRole("status").innerText()).toContain("cut short")
  expect(await row("lead").innerText()).toContain("unfinished")
})

it("reaches every part of a run of 10,000 events while drawing only the rows in view", async () => {
  const events = await echoes("hello", 3400)
  expect(events.length).toBeGreaterThan(10_000)
  const { page, press, rows, details } = await open(toLines(events))

  await press("n")
  expect(await details.innerText()).toContain('"n":3400')
  expect(await rows.count()).toBeLessThan(50)

  await page.evaluate(`document.getElementById("tree").scrollTop /= 2`)
  await page.locator('[aria-posinset="1700"]').click()
  expect(await details.innerText()).toContain('"n":1699')
  expect(await rows.count()).toBeLessThan(50)
})

it.each([
  ["a model error", {}, /ModelError.+<b>no such model<\/b>/s],
  ["a timeout", { timeout: 80 }, /TimedOut.+deadline/s],
  ["a token budget", { tokenBudget: 1 }, /BudgetSpent.+token budget is spent/s],
  ["a cost budget", { costBudget: 0.01 }, /BudgetSpent.+cost budget is spent/s]
])("counts a run that ends on %s as failed, and gives the reason", async (_, limits, reason) => {
  const { page, details, summary } = await open(toLines(await failing(limits)))

  expect(await summary()).toMatch(/Failed\s+1\b/)
  expect(await page.getByRole("status").innerText()).toMatch(reason)
  expect(await details.innerText()).toMatch(reason)
})

it("draws a wait for a permit apart from the work, and leaves it out of the call's time", async () => {
  const { row, details, box } = await open(toLines(await queued()))
  const bars = await Promise.all((await row("work").locator(".bar").all()).map((bar) => bar.boundingBox()))
  const [first] = bars

  expect(await row("work").locator(".time").allInnerTexts()).toEqual(Array(6).fill("100 ms"))
  expect(bars.map((bar) => Math.round(((bar?.x ?? NaN) - (first?.x ?? 0)) / (bar?.width ?? 0)))).toEqual([
    0, 1, 2, 3, 4, 5
  ])
  expect((await box("pay", ".queue")).left).toBeCloseTo((await box("pay", ".wait")).right, 0)
  await row("work").last().click()
  expect(await details.innerText()).toMatch(/Took\s+100 ms.+Queued\s+500 ms/s)
})

it.each([
  ["now", async () => toLines(await resumed())],
  ["by 0.1.0", async () => released]
])("draws a resumed run's model step before the call that it made, as written %s", async (_, lines) => {
  const { rows, labels, box } = await open(await lines())

  expect((await labels()).slice(1, 3)).toEqual([expect.stringContaining("model"), "pay"])
  expect((await rows.nth(1).locator(".bar").boundingBox())?.x).toBeLessThanOrEqual((await box("pay", ".bar")).left)
})

it.each(["Next problem", "Zoom to call"])("still follows the keys after a click on %s", async (name) => {
  const { page, press, selected, details } = await open(run)
  await page.getByRole("button", { name }).click()

  await press("Home", "ArrowDown", "ArrowDown")
  expect(await selected.innerText()).toContain("analyst")
  await press("n", "Enter")
  expect(await details.and(page.locator(":focus")).innerText()).toContain("answered 503")
})

it("follows the keys while a button has the focus, and leaves Enter to the button", async () => {
  const { page, press, selected } = await open(run)
  await page.getByRole("button", { name: "Next problem" }).focus()

  await press("End", "Enter")
  expect(await selected.innerText()).toContain("read_metrics")
})

it("finds calls by any of their text, with their callers, and steps through them", async () => {
  const { page, press, rows, labels, selected, details } = await open(run)

  await press("ArrowLeft", "/")
  await page.keyboard.type("TIMEOUTS since")
  expect(await labels()).toEqual(["lead", "analyst", "logs", "search_logs", "model: test"])
  expect(await page.locator("#found").innerText()).toBe("1 of 2")
  expect(await details.locator("mark").allInnerTexts()).toEqual(["timeouts since"])
  await press("Enter")
  expect(await page.locator("#found").innerText()).toBe("2 of 2")
  await press("Enter", "Escape")
  expect(await rows.count()).toBe(16)
  expect(await selected.innerText()).toContain("search_logs")
  await press("ArrowLeft")
  expect(await selected.locator(".label").innerText()).toBe("logs")
})

it("searches for text as it is typed, says when there is none, and still goes to the next problem", async () => {
  const text = "<img src=x> (a.*"
  const { page, rows, details, selected } = await open(toLines(await echoes(text, 2)))

  await page.getByRole("searchbox").fill(text)
  expect(await details.locator("mark").allTextContents()).toEqual([text, text])
  expect(await page.locator("img").count()).toBe(0)
  await page.getByRole("searchbox").fill("i.g")
  expect([await rows.count(), await page.locator("#found").innerText()]).toEqual([0, "No match"])
  await page.getByRole("button", { name: "Next problem" }).click()
  expect(await selected.innerText()).toContain("failed")
})

it("tells two runs in one file apart, though the first has no end, and says so", async () => {
  const later = (await failing()).map((event) => ({ ...event, at: event.at + 86_400_000 }))
  const { page, rows, box } = await open(toLines([...(await queued()).slice(0, -1), ...later]))

  expect(await page.getByRole("status").innerText()).toMatch(/holds 2 runs.+Run 2 failed/s)
  expect(await rows.and(page.locator('[aria-level="1"]')).allInnerTexts()).toEqual([
    expect.stringMatching(/run 1\s+unfinished/),
    expect.stringMatching(/run 2\s+failed/)
  ])
  expect((await box("run 2", ".bar")).left).toBe((await box("run 1", ".bar")).left)
})

it("shows a handoff, a compaction, a refused answer and the cost", async () => {
  const { row, rows, labels, details, summary } = await open(toLines(await lasting()))

  expect(await labels()).toEqual([
    "triage → billing",
    "model: m",
    "transfer_to_billing",
    "model: m (billing)",
    "work",
    "compaction",
    "model: m (billing)",
    "model: m (billing)"
  ])
  expect(await summary()).toMatch(/Tokens\s+550\s+Cost\s+0.06\s+Failed\s+0\s+Retries\s+2/)
  expect(await details.innerText()).toContain("handoff: triage → billing")
  expect(await row("triage").locator(".handoff").isVisible()).toBe(true)
  await row("compaction").click()
  expect(await details.innerText()).toMatch(/Took\s+70 ms.+Cost\s+0.012.+summarised 5 messages.+Summary\s+Paid twice/s)
  await rows.nth(6).click()
  expect(await details.innerText()).toMatch(/State\s+done.+retry: /s)
  expect(await details.innerText()).not.toContain("Output")
})
