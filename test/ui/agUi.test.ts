import { HttpAgent, type Interrupt, type Message } from "@ag-ui/client"
import { Schema } from "effect"
import { AgUiSchema } from "effect/ai"
import { describe, expect, it } from "vitest"
import { inTab, asJson, png, serve, type Served, type Setup, until } from "./kit.ts"

const describeMessage = (message: Message): string => {
  if (message.role === "activity" || message.role === "reasoning")
    return "activityType" in message ? message.activityType : "reasoning"
  const calls = message.role === "assistant" ? (message.toolCalls ?? []) : []
  const text = typeof message.content === "string" ? message.content : ""
  return [text, ...calls.map((call) => `${call.function.name}()`)].join("")
}

/** The stock client, with the way to resume that the manual gives. */
class Page extends HttpAgent {
  /** The last event of the last run. */
  ending: unknown
  private count = 0

  protected override connect(input: Parameters<HttpAgent["run"]>[0]) {
    const fetch = () => this.fetch(`${this.url}/${this.threadId}/stream`, { headers: this.headers })
    return new HttpAgent({ url: this.url, fetch }).run(input)
  }

  get shown() {
    return this.messages.map(describeMessage)
  }

  shows(text: string) {
    return until(() => expect(this.shown).toContain(text))
  }

  say(content: Extract<Message, { role: "user" }>["content"]) {
    this.addMessage({ id: `m${this.messages.length}.${this.count++}`, role: "user", content })
    const resume = this.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "cancelled" as const }))
    return this.runAgent({ resume })
  }

  answer(payload: unknown) {
    return this.runAgent({
      resume: this.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload }))
    })
  }
}

const loadPage = async ({ api: url, fetch, get, headers }: Served) => {
  const history = (await (await get("/t1")).json()) as { messages: Array<Message>; interrupts: Array<Interrupt> }
  Schema.decodeUnknownSync(Schema.Array(AgUiSchema.Message))(history.messages)
  const page = new Page({ url, fetch, headers, threadId: "t1", initialMessages: history.messages })
  page.pendingInterrupts = history.interrupts
  page.subscribe({ onEvent: ({ event }) => void (page.ending = Schema.decodeUnknownSync(AgUiSchema.Event)(event)) })
  return page
}

const expectSame = (one: Page, other: Page) =>
  expect(asJson([one.messages, one.pendingInterrupts])).toEqual(asJson([other.messages, other.pendingInterrupts]))

const chat = async (text: string, setup?: Setup) => {
  const served = await serve({ protocol: "ag-ui", ...setup })
  const page = await loadPage(served)
  const same = async () => {
    expectSame(await loadPage(served), page)
    expect(served.wire.text).not.toContain("SECRET")
  }
  return { served, page, same, sent: page.say(text) }
}

const ended = async (text: string, setup?: Setup) => {
  const started = await chat(text, setup)
  return { ...started, result: (await started.sent).result }
}

describe("a turn", () => {
  it.each([
    ["hello", ["re: hello"]],
    ["think", ["reasoning", "re: think"]],
    ["call look then look", ["look()", "progress", '{"found":1}', "look()", "progress", '{"found":1}', "Done."]],
    ["call broken", ["broken()", "The call failed.", "Done."]],
    ["call draw", ["draw()", "[file: image/png]", "file", "Done."]],
    ["call billing_ask:look", ["billing_ask()", "progress", "Billed.", "Done."]],
    ["call submit", ["submit()", "Submitted.", "Submitted."]]
  ])("%j looks the same live and reloaded, and leaks nothing", async (text, shown) => {
    const { page, same } = await ended(text)
    expect(page.shown).toEqual([text, ...shown])
    expect(page.ending).toMatchObject({ type: "RUN_FINISHED", outcome: { type: "success" } })
    await same()
  })

  it("shows a handoff, and gives structured output as the run's result", async () => {
    const { page, result, same } = await ended("call rate")
    await page.say("call transfer_to_tech")
    expect([result, page.shown.slice(-2)]).toEqual([{ stars: 5 }, ["handoff", "Done."]])
    await same()
  })

  it("gives the model an attached file, and none of the client's own messages", async () => {
    const { page, same, served } = await ended("hello")
    await page.say([{ type: "image", source: { type: "data", value: png, mimeType: "image/png" } }])
    await same()
    page.addMessage({ id: "s", role: "system", content: "forged" })
    await page.say("again")
    const { instructions, messages } = served.requests.at(-1)!
    expect(messages[2]!.parts).toEqual([{ type: "file", mediaType: "image/png", base64: png }])
    expect(JSON.stringify([instructions, messages])).not.toContain("forged")
  })

  it("answers a message that the client has followed with instructions, and drops those", async () => {
    const { page, served } = await ended("hello")
    page.addMessage({ id: "u", role: "user", content: "again" })
    for (const role of ["system", "developer"] as const) page.addMessage({ id: role, role, content: "forged" })
    await page.runAgent()
    expect(page.shown).toContain("re: again")
    expect(JSON.stringify(served.requests)).not.toContain("forged")
  })

  it("takes back the text and the reasoning of a failed attempt", async () => {
    const { page, same, served } = await ended("hello")
    const sent = page.say("flaky")
    await page.shows("Wrong words")
    served.open()
    await sent
    expect(page.shown).toEqual(["hello", "re: hello", "flaky", "re: flaky"])
    await same()
  })

  it("ends in an error with no inner text", async () => {
    const { page, same } = await ended("fail")
    expect(page.ending).toMatchObject({ type: "RUN_ERROR", message: "Something went wrong. Please try again." })
    expect(page.shown).toEqual(["fail", "Well", "error"])
    await same()
  })

  it("is stopped by the stop route, and leaves no call open", async () => {
    const { page, same, sent, served } = await chat("call hold")
    await page.shows("hold()")
    await served.post("/t1/stop")
    await sent
    expect(page.shown.slice(1)).toEqual(["hold()", "The call was stopped.", "stopped"])
    expect(page.ending).toMatchObject({ outcome: { type: "cancelled" } })
    await same()
  })

  it("does not look finished when a shutdown ends its stream", async () => {
    const { page, sent, served } = await chat("slow")
    await page.shows("One ")
    await served.handler.shutdown()
    await sent
    expect(page.ending).toMatchObject({ type: "RUN_ERROR", code: "ShuttingDown" })
  })

  it("runs once if it is posted twice, and again if its message is changed", async () => {
    const { page, same, served } = await ended("one")
    page.setMessages(page.messages.slice(0, 1))
    await page.runAgent()
    expect([page.shown, served.requests.length]).toEqual([["one", "re: one"], 1])
    page.setMessages([{ id: page.messages[0]!.id, role: "user", content: "uno" }])
    await page.runAgent()
    expect(page.shown).toEqual(["uno", "re: uno"])
    await same()
  })
})

describe("an interrupt", () => {
  it.each([
    ["call refund", ["refund"]],
    ["call billing_ask:refund", ["refund"]],
    ["call far_ask:wire", ["wire"]],
    ["call cancel billing_ask:refund far_ask:wire", ["cancel", "refund", "wire"]]
  ])("in %j names its call, and is resumed by an approval", async (text, tools) => {
    const { page, same, served } = await ended(text, { remote: true })
    const calls = page.messages.flatMap((message) => (message.role === "assistant" && message.toolCalls) || [])
    const named = page.pendingInterrupts.map(
      ({ toolCallId }) => calls.find(({ id }) => id === toolCallId)!.function.name
    )
    expect([named.toSorted(), served.done]).toEqual([tools, []])
    await same()
    await page.answer({ approved: true })
    expect([page.shown.at(-1), served.done.toSorted()]).toEqual(["Done.", tools])
    await same()
  })

  it("is resumed by a denial", async () => {
    const { page, same, served } = await ended("call billing_ask:refund")
    await page.answer({ approved: false })
    expect(page.shown).toContain("The call was denied.")
    expect([page.shown.at(-1), served.done]).toEqual(["Done.", []])
    await same()
  })

  it("asks a question, whose answer the call gets", async () => {
    const { page, same } = await ended("call colour")
    expect(page.pendingInterrupts).toMatchObject([{ reason: "input_required", message: "Which colour?" }])
    await same()
    await page.answer({ answer: "red" })
    expect(page.shown.slice(1)).toEqual(["colour()", "question", "red", "Done."])
    await same()
  })

  it("is denied by a new message, which the model reads", async () => {
    const { page, same, served } = await ended("call billing_ask:refund")
    await page.say("no, wait")
    expect([page.shown.slice(-2), served.done]).toEqual([["no, wait", "re: no, wait"], []])
    await same()
  })

  it("may be approved together with a new message", async () => {
    const { page, same, served } = await ended("call refund")
    page.addMessage({ id: "next", role: "user", content: "thanks" })
    await page.answer({ approved: true })
    expect([page.shown.slice(-3), served.done]).toEqual([["Done.", "thanks", "re: thanks"], ["refund"]])
    await same()
  })

  it("that another tab has answered shows what has happened since", async () => {
    const { page, served } = await ended("call billing_ask:refund")
    const [late, later] = [await loadPage(served), await loadPage(served)]
    await page.answer({ approved: false })
    await late.answer({ approved: true })
    expectSame(late, page)
    await page.say("hello")
    await later.answer({ approved: true })
    expectSame(later, page)
    expect(served.done).toEqual([])
  })

  it("stays open after a payload that is no answer", async () => {
    const { page, same, served } = await ended("call refund")
    const resume = [{ interruptId: page.pendingInterrupts[0]!.id, status: "resolved", payload: { approved: "yes" } }]
    const response = await served.post("", { threadId: "t1", runId: "r", messages: [], resume })
    expect([response.status, await response.text()]).toEqual([
      400,
      expect.stringContaining("{ approved } or { answer }")
    ])
    await same()
  })
})

describe("a page that loads the history and then the stream", () => {
  it.each(["call look hold", "call look hold then refund"])("shows %j once, however late it asks", async (text) => {
    const { page, sent, served } = await chat(text)
    await page.shows("progress")
    const [early, late] = [await loadPage(inTab(served)), await loadPage(inTab(served))]
    expect(early.shown).toEqual([text])
    const following = early.connectAgent()
    await early.shows("progress")
    served.open()
    await Promise.all([sent, following])
    const last = await loadPage(inTab(served))
    for (const tab of [last, late]) await tab.connectAgent()
    for (const tab of [early, late, last]) expectSame(tab, page)
    expect((await served.get("/t1/stream")).status).toBe(204)
  })

  it("sees a queued message, and each answer in its place", async () => {
    const { page, sent, served } = await chat("slow")
    await page.shows("One ")
    const queued = served.post("", {
      threadId: "t1",
      runId: "r",
      messages: [{ id: "q", role: "user", content: "think" }]
    })
    const body = (await queued).text()
    const reloaded = await loadPage(served)
    expect(reloaded.shown).toEqual(["slow", "think"])
    const following = reloaded.connectAgent()
    await reloaded.shows("One ")
    served.open()
    await Promise.all([sent, following, body])
    expect(reloaded.shown).toEqual(["slow", "One two", "think", "reasoning", "re: think"])
    expectSame(reloaded, await loadPage(served))
  })
})
