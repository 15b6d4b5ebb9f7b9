import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { launch } from "../launch.ts"
import { startBrowser } from "./browser.ts"

it("the chat example shows markup as text, and takes an approval after its server was killed", async () => {
  const folder = mkdtempSync(join(tmpdir(), "chat-"))
  const browser = await startBrowser()
  onTestFinished(() => browser.close().then(() => rmSync(folder, { recursive: true })))
  const page = await browser.newPage()
  const open = async () => {
    const server = await launch("examples/chat.ts", ["--port", "0", "--database", join(folder, "chat.db")])
    await page.goto(await server.printed(/(http:\S+)\n/), { waitUntil: "networkidle" })
    return server
  }

  const first = await open()
  await page.getByLabel("Message").fill("<b>refund</b> A-1")
  await page.getByText("Send").click()
  await page.getByRole("button", { name: "Approve" }).waitFor()
  first.child.kill("SIGKILL")
  await first.ended

  await open()
  await page.getByRole("button", { name: "Approve" }).click()
  await page.getByText("Here is what I found: Refunded A-1.").waitFor()
  expect(await page.locator("p").allTextContents()).toEqual([
    "you: <b>refund</b> A-1",
    "lead > billing: Refunded A-1.",
    "lead: Here is what I found: Refunded A-1."
  ])
})
