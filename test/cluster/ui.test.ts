import { Layer } from "effect"
import { Durable } from "effect-troupe/durable"
import { expect, it } from "vitest"
import { expectSameAfterReload, loadPage } from "../ui/aiSdkPage.ts"
import { asJson, serve } from "../ui/kit.ts"
import { freePort, newDatabase, postgres } from "./kit.ts"

it("serves a page whose requests go to two replicas in turn, though its turn begins to wait between them", async () => {
  const url = await newDatabase()
  const replica = async () => {
    const port = await freePort()
    const served = await serve({
      durable: (agents) => Layer.provide(Durable.layerCluster({ host: "127.0.0.1", port, agents }), postgres(url))
    })
    expect((await served.get("/t1/stream")).status).toBe(204)
    return served
  }
  const [one, two] = [await replica(), await replica()]
  const page = await loadPage(one)
  const sent = page.sendMessage({ text: "call hold then billing_ask:refund" })
  await page.shows("hold input-available")

  const reloaded = await loadPage({ ...two, get: one.get })
  expect(reloaded.messages).toHaveLength(1)
  for (const { open } of [one, two]) open()
  await sent
  await reloaded.resumeStream()
  expect(asJson(reloaded.messages)).toEqual(asJson(page.messages))

  await reloaded.answer("refund")
  expect([reloaded.shown[1]!.at(-1), [...one.done, ...two.done]]).toEqual(["Done.", ["refund"]])
  await expectSameAfterReload(one, reloaded)
})
