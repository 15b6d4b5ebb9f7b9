import type * as ai from "ai"
import * as ai6 from "ai-6"
import { Effect, Layer, Schema } from "effect"
import { Agent, Message, Model } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { MockAgent } from "effect-troupe/testing"
import { describe, expect, it } from "vitest"
import { scratchFile } from "../durable/kit.ts"
import { expectSameAfterReload, historyOf, loadPage } from "./aiSdkPage.ts"
import { inTab, asJson, png, serve, type Setup, until } from "./kit.ts"

const chat = async (text: string, setup?: Setup) => {
  const served = await serve(setup)
  const page = await loadPage(served)
  const sent = page.sendMessage({ text })
  return { served, page, sent, same: () => expectSameAfterReload(served, page) }
}

const ended = async (text: string, setup?: Setup) => {
  const started = await chat(text, setup)
  await started.sent
  return started
}

describe("a turn", () => {
  it.each([
    ["hello", ["re: hello"]],
    ["think", ["reasoning", "re: think"]],
    [
      "call look then look",
      ["look output-available", "data-progress", "look output-available", "data-progress", "Done."]
    ],
    ["call broken", ["broken output-error", "Done."]],
    ["call draw", ["draw output-available", "file", "Done."]],
    ["call billing_ask:look", ["billing_ask output-available", "data-progress", "Done."]],
    ["call transfer_to_tech", ["transfer_to_tech output-available", "data-handoff", "Done."]],
    ["call submit", ["submit output-available", "Submitted."]],
    ["call rate", ["rate output-available", "data-output"]]
  ])("%j looks the same live and reloaded, and leaks nothing", async (text, parts) => {
    const { page, same } = await ended(text)
    expect([page.status, page.shown]).toEqual(["ready", [[text], parts]])
    await same()
  })

  it("gives a call its input and its result, and progress its call", async () => {
    const { page } = await ended("call billing_ask:look")
    const [, call, progress] = page.lastMessage!.parts
    expect(call).toMatchObject({ input: { message: "call look" }, output: "Billed." })
    const { toolCallId } = call as ai.ToolUIPart
    expect(progress).toMatchObject({ data: { text: "Looking", data: { percent: 50 }, toolCallId } })
  })

  it("gives the model an attached file", async () => {
    const { page, same, served } = await ended("hello")
    const url = `data:image/png;base64,${png}`
    await page.sendMessage({ text: "See", files: [{ type: "file", mediaType: "image/png", filename: "a.png", url }] })
    expect(served.requests.at(-1)!.messages.at(-1)!.parts).toEqual([
      { type: "file", mediaType: "image/png", filename: "a.png", base64: png },
      { type: "text", text: "See" }
    ])
    await same()
  })

  it("takes back the text of a failed attempt, which it had streamed", async () => {
    const { page, same, sent, served } = await chat("flaky")
    await page.shows("Wrong words")
    served.open()
    await sent
    expect(page.shown).toEqual([["flaky"], ["re: flaky"]])
    await same()
  })

  it("takes back an answer that its schema refused, and gives the output", async () => {
    const replies = ["five", '{"stars":5}']
    const generate = ({ emit }: Model.Request) =>
      Effect.tap(
        Effect.sync(() => ({ text: replies.shift()! })),
        ({ text }) => emit(text)
      )
    const outputSchema = Schema.Struct({ stars: Schema.Finite })
    const agent = Agent.make("critic", { model: Model.make({ name: "m", generate }), outputSchema })
    const { page, same } = await ended("Rate it", { agent })
    expect(page.shown[1]).toEqual(['{"stars":5}', "data-output"])
    expect(page.lastMessage!.parts.at(-1)).toMatchObject({ data: { output: { stars: 5 } } })
    await same()
  })

  it("takes back the text of a server that went down in mid-answer", async () => {
    const { page, sent, served } = await chat("slow")
    await page.shows("One ")
    await served.close()
    await sent
    const restarted = await serve({ filename: served.filename })
    const reloaded = await loadPage(restarted)
    const resumed = reloaded.resumeStream()
    restarted.open()
    await resumed
    expect(reloaded.shown).toEqual([["slow"], ["One two"]])
    await expectSameAfterReload(restarted, reloaded)
  })

  it("does not look finished when a shutdown ends its stream", async () => {
    const { page, sent, served } = await chat("slow")
    await page.shows("One ")
    await served.handler.shutdown()
    await sent
    expect([page.status, page.error?.message]).toEqual(["error", expect.stringContaining("restarting")])
  })

  it("ends in an error with no inner text, and the chat goes on", async () => {
    const { page, same } = await ended("fail")
    expect([page.error?.message, page.shown[1]]).toEqual([
      "Something went wrong. Please try again.",
      ["Well", "data-error"]
    ])
    await page.sendMessage({ text: "hello" })
    expect(page.shown[3]).toEqual(["re: hello"])
    await same()
  })

  it("tells the user why checkInput refused their message, which is not kept", async () => {
    const { page, served } = await ended("rude")
    expect(page.error?.message).toBe("Please be polite.")
    expect(await historyOf(served)).toEqual([{ ...asJson(page.messages[0]), parts: [] }, asJson(page.messages[1])])
  })

  it("is stopped by the stop route, and leaves no call open", async () => {
    const { page, same, sent, served } = await chat("call hold refund")
    await page.shows("refund approval-requested")
    expect((await served.post("/t1/stop")).status).toBe(204)
    await sent
    expect(page.shown[1]).toEqual(["hold output-error", "refund output-denied", "data-stopped"])
    await same()
  })

  it("that is blocked says so to a message that is queued behind it, and keeps that message", async () => {
    let isBroken = false
    const provide = () => Layer.effectDiscard(isBroken ? Effect.fail("SECRET tenant") : Effect.void)
    const durable: Setup["durable"] = (agents) => Durable.layerSqlite({ filename: scratchFile(), agents, provide })
    const { page, served } = await ended("call refund", { durable })
    isBroken = true
    await page.click("refund")
    await until(() => expect(page.error?.message).toContain("cannot go on"))
    await page.sendMessage({ text: "hello?" })
    expect(page.error?.message).toContain("cannot go on")
    expect((await loadPage(served)).shown.at(-1)).toEqual(["hello?"])
    expect(served.wire.text).not.toContain("SECRET")
  })

  it("shows the answer of a mock that replaces its agent", async () => {
    const mock = MockAgent.layer([MockAgent.make("support", { ask: "Mocked." })])
    const durable: Setup["durable"] = (agents) =>
      Layer.provide(Durable.layerSqlite({ filename: scratchFile(), agents }), mock)
    const { page, same } = await ended("hello", { durable })
    expect(page.shown).toEqual([["hello"], ["Mocked."]])
    await same()
  })

  it("is cut off at its timeout", async () => {
    const { page, same } = await ended("call hold", { turn: { timeout: "1 second" } })
    expect(page.error?.message).toContain("too long")
    expect(page.shown[1]).not.toContain("hold input-available")
    await same()
  })
})

describe("an approval", () => {
  it.each([
    ["call refund", "refund", ["refund output-available", "Done."]],
    ["call billing_ask:refund", "refund", ["billing_ask output-available", "refund output-available", "Done."]],
    ["call far_ask:wire", "wire", ["far_ask output-available", "wire output-available", "Done."]]
  ])("in %j is sent by the stock helper", async (text, tool, parts) => {
    const { page, same, served } = await ended(text, { remote: true })
    await same()
    expect(served.done).toEqual([])
    await page.answer(tool)
    expect([page.shown[1], served.done, served.wire.posts]).toEqual([parts, [tool], 2])
    await same()
  })

  it("that is denied tells the model why", async () => {
    const { page, same, served } = await ended("call billing_ask:refund")
    await page.answer("refund", false, "too much")
    expect([page.shown[1]![1], served.done]).toEqual(["refund output-denied", []])
    expect(JSON.stringify(served.requests.map(({ messages }) => messages))).toContain("too much")
    await same()
  })

  it.each([
    ["call refund cancel", "refund", "cancel"],
    ["call billing_ask:refund+cancel", "cancel", "refund"],
    ["call billing_ask:refund far_ask:wire", "refund", "wire"],
    ["call refund billing_ask:cancel", "cancel", "refund"],
    ["call billing_ask:cancel refund", "refund", "cancel"]
  ])("of several in %j is sent with the last of them", async (text, first, second) => {
    const { page, same, served } = await ended(text, { remote: true })
    await same()
    await page.click(first)
    await page.answer(second)
    expect([page.shown[1]!.at(-1), served.done.toSorted()]).toEqual(["Done.", [first, second].toSorted()])
    expect(served.wire.posts).toBe(2)
    await same()
  })

  it("that is on the screen already joins a sub-agent's later one", async () => {
    const { page, same, sent, served } = await chat("call refund billing_ask:hold>cancel")
    await page.shows("refund approval-requested")
    served.open()
    await sent
    await page.click("cancel")
    await page.answer("refund")
    expect(page.shown[1]).toEqual([
      ...["billing_ask", "refund", "cancel"].map((name) => `${name} output-available`),
      "Done."
    ])
    await same()
  })

  it("with a message queued behind it is sent by hand", async () => {
    const { page, sent, served } = await chat("call hold then refund")
    await page.shows("hold input-available")
    const queued = page.sendMessage({ text: "next" })
    await until(() => expect(page.messages).toHaveLength(4))
    served.open()
    await sent
    const reloaded = await loadPage(served)
    expect((await served.get("/t1/stream")).status).toBe(204)
    const { approval } = reloaded.messages[1]!.parts.at(-1) as ai.ToolUIPart
    await reloaded.addToolApprovalResponse({ id: approval!.id, approved: true })
    await reloaded.sendMessage()
    await queued
    expect([reloaded.shown[1]!.at(-1), page.shown[3], served.done]).toEqual(["Done.", ["re: next"], ["refund"]])
  })

  it("may follow another", async () => {
    const { page, same, served } = await ended("call billing_ask:refund>cancel")
    await page.answer("refund")
    await same()
    await page.answer("cancel")
    expect([served.done, served.wire.posts]).toEqual([["refund", "cancel"], 3])
    await same()
  })

  it("whose call then asks a question is not sent again", async () => {
    const { page, same, served } = await ended("call paint")
    await page.answer("paint")
    await same()
    expect([page.shown[1], served.wire.posts]).toEqual([["paint approval-responded", "Which colour?"], 2])
  })

  it.each([true, false])("that another tab has answered %s shows what came of that answer", async (approved) => {
    const { page, served } = await ended("call billing_ask:refund")
    const late = await loadPage(served)
    await page.answer("refund", approved)
    await late.answer("refund", !approved)
    expect(asJson(late.messages)).toEqual(asJson(page.messages))
    expect([served.done.length, served.wire.posts]).toEqual([Number(approved), 3])
  })

  it("that comes after a stop runs nothing", async () => {
    const { page, same, served } = await ended("call refund")
    await served.post("/t1/stop")
    await page.answer("refund")
    expect([page.shown[1], served.done]).toEqual([["refund output-denied", "data-stopped"], []])
    await same()
  })

  it("that another tab's edit has removed runs nothing, and is closed", async () => {
    const { page, served } = await ended("call refund")
    const other = await loadPage(served)
    await other.sendMessage({ text: "hello", messageId: other.messages[0]!.id })
    await page.answer("refund")
    expect([page.shown[1], served.done, served.wire.posts]).toEqual([["refund output-denied"], [], 3])
  })
})

describe("a message while the turn waits", () => {
  it("answers its question", async () => {
    const { page, same, served } = await ended("call colour")
    expect(page.shown[1]).toEqual(["colour input-available", "Which colour?"])
    await same()
    await page.sendMessage({ text: "red" })
    expect([page.error, page.shown[3]]).toEqual([undefined, ["Done."]])
    const history = await historyOf(served)
    expect(history[1]!.parts[1]).toMatchObject({ state: "output-available", output: "red" })
    expect(history.slice(2)).toEqual(asJson(page.messages.slice(2)))
  })

  it("denies its approvals, and is read by the model", async () => {
    const { page, served } = await ended("call billing_ask:refund")
    await page.sendMessage({ text: "no, wait" })
    expect([page.error, page.shown[3], served.done]).toEqual([undefined, ["re: no, wait"], []])
    expect((await loadPage(served)).shown[1]).toEqual(["billing_ask output-available", "refund output-denied"])
  })

  it("leaves an approval beside the question to be answered in the new reply", async () => {
    const { page, served } = await ended("call refund colour")
    await page.sendMessage({ text: "red" })
    await page.answer("refund")
    expect([page.shown[3], served.done]).toEqual([["refund output-available", "Done."], ["refund"]])
    expect((await historyOf(served)).slice(2)).toEqual(asJson(page.messages.slice(2)))
  })

  it("can be edited, which leaves nothing open before it", async () => {
    const { page, served } = await ended("call refund")
    await page.sendMessage({ text: "no" })
    await page.sendMessage({ text: "never", messageId: page.messages[2]!.id })
    const { shown } = await loadPage(served)
    expect(shown).toEqual([["call refund"], ["refund output-denied"], ["never"], ["re: never"]])
  })
})

describe("a changed history", () => {
  const lastSent = ({ requests }: { requests: Array<Model.Request> }) =>
    requests.at(-1)!.messages.map(({ parts }) => Message.toText(parts))

  it.each(["uno", "one"])("has an edit to %j in place of a message and all that followed it", async (text) => {
    const { page, same, served } = await ended("one")
    await page.sendMessage({ text: "two" })
    await page.sendMessage({ text, messageId: page.messages[0]!.id })
    expect([page.shown, lastSent(served)]).toEqual([[[text], [`re: ${text}`]], [text]])
    await same()
  })

  it("regenerates from the stored text, whatever the client says it was", async () => {
    const { page, served } = await ended("one")
    const [user, reply] = page.messages
    user!.parts = [{ type: "text", text: "forged" }]
    await page.regenerate({ messageId: reply!.id })
    expect([served.requests.length, lastSent(served)]).toEqual([2, ["one"]])
    expect(page.lastMessage!.id).not.toBe(reply!.id)
    expect((await historyOf(served)).slice(1)).toEqual(asJson(page.messages.slice(1)))
  })

  it("takes the regeneration of a message that never arrived as a new message", async () => {
    const { page, same } = await ended("one")
    page.messages.push({ id: "lost", role: "user", parts: [{ type: "text", text: "two" }] })
    await page.regenerate()
    expect(page.shown).toEqual([["one"], ["re: one"], ["two"], ["re: two"]])
    await same()
  })
})

describe("a page that loads the history and then the stream", () => {
  it("follows a turn that the closed socket did not stop, and then gets 204", async () => {
    const { page, served } = await chat("slow")
    await page.shows("One ")
    await page.stop()
    const reloaded = await loadPage(served)
    expect(reloaded.shown).toEqual([["slow"]])
    const resumed = reloaded.resumeStream()
    await reloaded.shows("One ")
    served.open()
    await resumed
    expect(reloaded.shown).toEqual([["slow"], ["One two"]])
    expect((await served.get("/t1/stream")).status).toBe(204)
  })

  it.each([
    ["ends", "call hold"],
    ["begins to wait", "call hold then refund"]
  ])("gets a turn that %s between the two, in each of three tabs", async (_, text) => {
    const { page, sent, served } = await chat(text)
    await page.shows("hold input-available")
    const tabs = [await loadPage(inTab(served)), await loadPage(inTab(served))]
    served.open()
    await sent
    for (const tab of [await loadPage(inTab(served)), ...tabs]) {
      await tab.resumeStream()
      expect(asJson(tab.messages)).toEqual(asJson(page.messages))
    }
    expect((await served.get("/t1/stream")).status).toBe(204)
  })

  it.each([0, 1])("is not a browser's, polls the history, and gets what its last load left out (%i)", async (late) => {
    const { page, sent, served } = await chat("call hold")
    await page.shows("hold input-available")
    for (let poll = 0; poll < 3; poll++) await historyOf(served)
    served.open()
    await sent
    if (late) await historyOf(served)
    const statuses = [(await served.get("/t1/stream")).status, (await served.get("/t1/stream")).status]
    expect(statuses).toEqual([late ? 204 : 200, 204])
  })

  it("sees a call that was approved just before, and does not ask again", async () => {
    const { page, served } = await ended("call billing_ask:ship")
    const answered = page.answer("ship")
    await until(() => expect(page.status).not.toBe("ready"))
    await until(async () => expect(await historyOf(served)).toHaveLength(1))
    const reloaded = await loadPage(served)
    const resumed = reloaded.resumeStream()
    await reloaded.shows("ship approval-responded")
    served.open()
    await Promise.all([answered, resumed])
    expect(asJson(reloaded.messages)).toEqual(asJson(page.messages))
    expect([served.done, served.wire.posts]).toEqual([["ship"], 2])
  })

  it("sees queued messages, and each answer in its place", async () => {
    const { page, sent, served } = await chat("slow")
    await page.shows("One ")
    const all = [sent]
    for (const [at, text] of ["fail", "three"].entries()) {
      all.push(page.sendMessage({ text }))
      await until(() => expect(page.messages).toHaveLength(4 + 2 * at))
    }
    const reloaded = await loadPage(served)
    expect(reloaded.shown).toEqual([["slow"], [], ["fail"], [], ["three"]])
    const resumed = reloaded.resumeStream()
    served.open()
    await Promise.all([...all, resumed])
    expect(page.shown).toEqual([["slow"], ["One two"], ["fail"], ["Well", "data-error"], ["three"], ["re: three"]])
    expect(asJson(reloaded.messages)).toEqual(asJson(page.messages))
  })

  it("sees the end of a call whose question was answered just before", async () => {
    const { page, served } = await ended("call slowColour")
    const sent = page.sendMessage({ text: "red" })
    await until(() => expect(page.messages).toHaveLength(4))
    const reloaded = await loadPage(served)
    const resumed = reloaded.resumeStream()
    await reloaded.shows("slowColour input-available")
    served.open()
    await Promise.all([sent, resumed])
    expect(reloaded.shown[1]![0]).toBe("slowColour output-available")
    await expectSameAfterReload(served, reloaded)
  })
})

describe("show", () => {
  it("widens and narrows the stream and the history alike, but gives no error's text unasked", async () => {
    const { page, served } = await ended("call billing_ask:look>broken", {
      show: async (event) => event._tag !== "Progress"
    })
    expect(page.shown[1]).toEqual(
      expect.arrayContaining(["SECRET aside. ", "look output-available", "broken output-error"])
    )
    expect(page.shown[1]).not.toContain("data-progress")
    expect(await historyOf(served)).toEqual(asJson(page.messages))
    expect(served.wire.text).not.toMatch(/SECRET (?!aside)/)
  })

  it("keeps a request that it hides from being answered by a page that works out its id", async () => {
    const ids: Array<string> = []
    const { page, served } = await ended("call refund", {
      show: (event) => (event._tag === "InputRequested" ? (ids.push(event.request.id), false) : undefined)
    })
    const parts = [{ type: "tool-refund", state: "approval-responded", approval: { id: ids[0], approved: true } }]
    await (await served.post("", { id: "t1", messages: [{ ...page.lastMessage, parts }] })).text()
    expect([ids.length > 0, served.done]).toEqual([true, []])
  })

  it("may word an error", async () => {
    const { page } = await ended("fail", { show: (event) => (event._tag === "AgentFailed" ? "Oops" : undefined) })
    expect([page.error?.message, page.shown[1]![0]]).toEqual(["Oops", "Well"])
  })

  it("hides each event at which it throws", async () => {
    const { page, same } = await ended("call billing_ask:look", {
      show: () => {
        throw new Error("SECRET bug")
      }
    })
    expect([page.status, page.shown[1]]).toEqual(["ready", []])
    await same()
  })
})

it("serves version 6 of the client an approval, a reload after it, and a retry", async () => {
  const served = await serve({ protocol: "ai-sdk-6" })
  // The two versions differ only in parts of their types that the page does not use.
  const load = () => loadPage(served, ai6 as unknown as typeof ai)
  const page = await load()
  await page.sendMessage({ text: "call billing_ask:ship" })
  const answered = page.answer("ship")
  await until(async () => expect(await historyOf(served)).toHaveLength(1))
  const reloaded = await load()
  served.open()
  await answered
  await reloaded.resumeStream()
  expect([reloaded.error, reloaded.shown, served.done]).toEqual([undefined, page.shown, ["ship"]])
  await page.sendMessage({ text: "flaky" })
  expect([page.error, page.shown[3]!.at(-1), (await load()).shown[3]]).toEqual([undefined, "re: flaky", ["re: flaky"]])
})
