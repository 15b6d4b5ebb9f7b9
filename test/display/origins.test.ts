import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { expect, it, onTestFinished } from "vitest"
import { serve } from "../ui/kit.ts"
import { startBrowser } from "./browser.ts"

/** An empty page on a port of its own. Cookies ignore ports, so its requests carry the chat's. */
const startSite = async () => {
  const server = createServer((_, response) => response.setHeader("content-type", "text/html").end("<p>Hello"))
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve))
  onTestFinished(() => server.close().closeAllConnections())
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`
}

it("lets a page post with the user's cookie only from the chat's own origin or an allowed one", async () => {
  const [allowed, other] = [await startSite(), await startSite()]
  const { api, get } = await serve({
    allowedOrigins: [allowed],
    authenticate: ({ headers }) => headers.cookie === "user=ann" && "ann"
  })
  const browser = await startBrowser()
  onTestFinished(() => browser.close())
  const page = await browser.newPage()
  await page.context().addCookies([{ name: "user", value: "ann", url: allowed }])

  const postFrom = async (site: string, id: string, init: { headers?: Record<string, string>; mode?: "no-cors" }) => {
    await page.goto(site)
    const body = JSON.stringify({ id, messages: [{ id: "m", role: "user", parts: [{ type: "text", text: "hi" }] }] })
    const request = { api, init: { ...init, method: "POST", credentials: "include", body } as const }
    const text = await page.evaluate(({ api, init }) => fetch(api, init).then((reply) => reply.text(), String), request)
    const { messages } = (await (await get(`/${id}`, { cookie: "user=ann" })).json()) as { messages: Array<unknown> }
    return { canRead: text.includes("[DONE]"), stored: messages.length }
  }
  const json = { headers: { "content-type": "application/json" } }
  expect(await postFrom(`${api}/own`, "own", json)).toEqual({ canRead: true, stored: 2 })
  expect(await postFrom(allowed, "allowed", json)).toEqual({ canRead: true, stored: 2 })
  expect(await postFrom(other, "other", json)).toEqual({ canRead: false, stored: 0 })
  expect(await postFrom(other, "plain", { mode: "no-cors" })).toEqual({ canRead: false, stored: 0 })
})
