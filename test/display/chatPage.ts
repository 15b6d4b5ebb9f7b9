/** Starts the chat example, and uses its page as a customer does. */
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { LibsqlClient } from "@effect/sql-libsql"
import { Effect } from "effect"
import { SqlClient } from "effect/sql"
import type { Browser, BrowserContextOptions, Page } from "playwright-core"
import { afterAll, beforeAll, onTestFinished } from "vitest"
import { launch } from "../launch.ts"
import { startBrowser } from "./browser.ts"

export const startShop = async (args: ReadonlyArray<string> = [], env: Record<string, string> = {}) => {
  const folder = mkdtempSync(join(tmpdir(), "chat-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  const db = join(folder, "chat.db")
  const boot = async (port: string) => {
    const server = await launch("examples/chat.ts", ["--port", port, "--db", db, ...args], env)
    return { ...server, url: await server.printed(/Open (\S+)\n/) }
  }
  let server = await boot("0")
  const query = <A extends object>(text: string, ...values: Array<string>) =>
    SqlClient.SqlClient.use((sql) => Effect.andThen(sql`pragma busy_timeout = 5000`, sql.unsafe<A>(text, values))).pipe(
      Effect.provide(LibsqlClient.layer({ url: `file:${db}.shop` })),
      Effect.runPromise
    )
  return {
    url: server.url,
    printed: (pattern: RegExp) => server.printed(pattern),
    /** The numbers of the orders that have been refunded. */
    refunds: async () => (await query<{ number: string }>("select number from refunds")).map(({ number }) => number),
    /** Makes an order refundable again, and gives the refunds that it had. */
    takeRefunds: (order: string) => query("delete from refunds where number = ? returning number", order),
    kill: async (signal: NodeJS.Signals = "SIGKILL") => {
      server.child.kill(signal)
      await server.ended
    },
    restart: async () => void (server = await boot(new URL(server.url).port))
  }
}

/** Gives the function that opens the page in a browser profile of its own. */
export const useBrowser = () => {
  let browser: Browser
  beforeAll(async () => void (browser = await startBrowser()))
  afterAll(() => browser.close())
  return async (url: string, options: BrowserContextOptions = {}): Promise<Page> => {
    const context = await browser.newContext(options)
    onTestFinished(() => context.close())
    const page = await context.newPage()
    await page.goto(url)
    await page.getByText("How can we help?").waitFor()
    return page
  }
}

export const say = async (page: Page, text: string): Promise<void> => {
  await page.getByRole("textbox").fill(text)
  await page.keyboard.press("Enter")
}

export const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true })

/** Waits until the chat has `text` and is at rest. */
export const settled = (page: Page, text: string): Promise<void> =>
  page.locator("[role=log][aria-busy=false]", { hasText: text }).waitFor()

/** The words of each bubble, card and note. */
export const lines = async (page: Page): Promise<Array<string>> =>
  (await page.locator("article > :not(.unseen)").allInnerTexts()).map((text) => text.replace(/\s+/g, " "))

/** All that the page shows. */
export const shown = (page: Page): Promise<string> => page.locator("#app").innerHTML()

export const lastWords = "anything else I can help with?"
