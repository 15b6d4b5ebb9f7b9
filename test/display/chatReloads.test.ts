import type { Page } from "playwright-core"
import { expect, it } from "vitest"
import { makeDice } from "../agent/simulation/plan.ts"
import { button, lastWords, lines, say, settled, shown, startShop, useBrowser } from "./chatPage.ts"

const open = useBrowser()

const phases = ["sent", "streaming", "approval", "approved", "refunding", "answering"] as const

/** The phase that the page is in, read from what it shows, and how many words its last bubble has. */
const observe = `() => {
  const bubbles = [...document.querySelectorAll(".assistant .bubble")]
  const words = bubbles.at(-1)?.textContent.trim().split(" ").length ?? 0
  const has = (selector) => document.querySelector(selector) !== null
  const phase =
    !has("[role=log] .user") ? "empty"
    : has(".card.open") ? "approval"
    : !has("[aria-busy=true]") && bubbles.length === 2 ? "ended"
    : bubbles.length === 2 ? "answering"
    : document.querySelector("[role=status]").textContent.includes("Sending your refund") ? "refunding"
    : document.querySelector(".badge")?.textContent === "Refunded" ? "refunding"
    : has(".badge") ? "approved"
    : bubbles.length === 1 ? "streaming"
    : "sent"
  return { phase, words }
}`

/** A moment comes once its phase has that many words and has lasted that long, or else as the phase is seen to end. */
const drawMoment = (seed: number) => {
  const { int } = makeDice(`reload ${seed}`)
  const phase = phases[seed % phases.length]!
  const words = phase === "streaming" ? int(1, 9) : phase === "answering" ? int(1, 18) : 0
  const longest = { sent: 120, streaming: 0, approval: 300, approved: 15, refunding: 500, answering: 0 }[phase]
  // The first round reloads at once, when a request may not have left the browser.
  return { seed, phase, words, millis: seed < phases.length ? 0 : int(0, longest) }
}

/** The page reloads itself, so that the test's own delays cannot move the moment. It notes the phase that it left. */
const reloadAt = (page: Page, moment: ReturnType<typeof drawMoment>) =>
  page.evaluate(`{
    const observe = ${observe}, moment = ${JSON.stringify(moment)}, order = ${JSON.stringify([...phases, "ended"])}
    const reload = () => {
      watcher.disconnect()
      clearTimeout(timer)
      sessionStorage.left = observe().phase
      location.reload()
    }
    let timer
    const watcher = new MutationObserver(() => {
      const { phase, words } = observe()
      if (order.indexOf(phase) > order.indexOf(moment.phase)) reload()
      else if (phase !== moment.phase || words < moment.words) return
      else if (moment.millis === 0) reload()
      else timer ??= setTimeout(reload, moment.millis)
    })
    watcher.observe(document.body, { subtree: true, childList: true, characterData: true, attributes: true })
  }`)

const expected = (item: string, order: string, amount: string) => [
  `Please refund the ${item.toLowerCase()}`,
  "Of course. Let me ask our billing team to look at that.",
  `Refund Refunded ${item} Order ${order} ${amount} to your card`,
  `I have refunded ${amount} for the ${item.toLowerCase()}. It should reach your card within five working days. Is there ${lastWords}`
]
const lampRefunded = expected("Desk lamp", "1041", "$49.00")

/** Each lane refunds an order of its own, side by side with the others. */
const lanes = [
  ["Acme", "Desk lamp", "1041", "$49.00"],
  ["Acme", "Office chair", "1042", "$289.00"],
  ["Globex", "Whiteboard", "2071", "$120.00"]
] as const

it("ends with the same page and one refund, after a reload at any of 20 moments", { timeout: 240_000 }, async () => {
  const shop = await startShop()
  const moments = Array.from({ length: 20 }, (_, seed) => drawMoment(seed))
  const left: Array<string> = []

  const play = async ([tenant, item, order, amount]: (typeof lanes)[number], lane: number) => {
    const page = await open(shop.url)
    await page.getByLabel("Signed in as").selectOption(tenant)
    const refund = async (moment?: (typeof moments)[number]) => {
      await button(page, "New chat").click()
      await page.getByText("How can we help?").waitFor()
      const reloaded = moment && page.waitForEvent("load")
      if (moment) await reloadAt(page, moment)
      await say(page, `Please refund the ${item.toLowerCase()}`)
      const isAfterApproval = moment && phases.indexOf(moment.phase) > phases.indexOf("approval")
      if (!isAfterApproval) await reloaded
      await button(page, "Approve").click()
      await reloaded
      await settled(page, lastWords)
      expect(await shop.takeRefunds(order), JSON.stringify(moment)).toHaveLength(1)
      expect(await page.getByLabel("Signed in as").inputValue()).toBe(tenant.toLowerCase())
      return shown(page)
    }

    const unbroken = await refund()
    expect(await lines(page)).toEqual(expected(item, order, amount))
    for (const moment of moments.filter(({ seed }) => Math.floor(seed / 7) === lane)) {
      expect(await refund(moment), JSON.stringify(moment)).toBe(unbroken)
      left[moment.seed] = await page.evaluate("sessionStorage.left")
    }
  }
  await Promise.all(lanes.map(play))

  console.log(moments.map(({ phase, seed }) => `${seed}: ${phase} -> ${left[seed]}`).join("\n"))
  expect(left.filter(Boolean)).toHaveLength(20)
  expect(left).toEqual(expect.arrayContaining([...phases]))
})

it("shows the same in a second tab, whichever tab approves, and refunds once", async () => {
  const shop = await startShop()
  const first = await open(shop.url)
  await say(first, "Please refund the desk lamp")
  await first.getByText("Of course.").waitFor()
  const second = await first.context().newPage()
  await second.goto(shop.url)
  await Promise.all([first, second].map((page) => settled(page, "Needs your approval")))
  expect(await shown(second)).toBe(await shown(first))

  await button(second, "Approve").click()
  await Promise.all([first, second].map((page) => settled(page, lastWords)))
  expect(await lines(first)).toEqual(lampRefunded)
  expect(await shown(second)).toBe(await shown(first))
  expect(await shop.refunds()).toEqual(["1041"])
})

it.each([
  ["SIGKILL", "the first answer", "by itself", "Of course."],
  ["SIGKILL", "the refund", "by itself", "Sending your refund"],
  ["SIGKILL", "the last answer", "on a reload", "I have refunded"],
  ["SIGTERM", "the refund", "by itself", "Sending your refund"]
] as const)("goes on after a %s during %s, %s", async (signal, during, how, text) => {
  const shop = await startShop()
  const page = await open(shop.url)
  await say(page, "Please refund the desk lamp")
  if (during !== "the first answer") await button(page, "Approve").click()
  // A locator backs off between its looks, and could miss the moment.
  await page.evaluate(
    `new Promise((resolve) => setInterval(() => document.body.innerText.includes("${text}") && resolve(), 5))`
  )
  await shop.kill(signal)
  await page.getByText("Reconnecting").waitFor()
  expect((await lines(page)).join()).not.toContain(lastWords)

  if (how === "on a reload") await page.goto("about:blank")
  await shop.restart()
  if (how === "on a reload") await page.goto(shop.url)
  if (during === "the first answer") await button(page, "Approve").click()
  await settled(page, lastWords)
  expect(await lines(page)).toEqual(lampRefunded)
  expect(await shop.refunds()).toEqual(["1041"])

  const recovered = await shown(page)
  await page.reload()
  await settled(page, lastWords)
  expect(await shown(page)).toBe(recovered)
})
