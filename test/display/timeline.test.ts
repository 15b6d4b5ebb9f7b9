import { Effect } from "effect"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { afterAll, expect, it, onTestFinished } from "vitest"
import { timeline } from "../../src/cli/commands/timeline.ts"
import { echoes, incident, toLines } from "../cli/timelineRuns.ts"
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
  return { page, faults, press, rows, row, box, details, selected: page.getByRole("treeitem", { selected: true }) }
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
