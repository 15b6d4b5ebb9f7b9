import { setTimeout as sleep } from "node:timers/promises"
import { DefaultChatTransport, readUIMessageStream, type UIMessage } from "ai"
import { Effect, Layer, Stream } from "effect"
import { Agent } from "effect-troupe"
import { Durable, Thread } from "effect-troupe/durable"
import { expect, it } from "vitest"
import { launch } from "../launch.ts"
import { said } from "../thread/kit.ts"
import { eventually, freePort, newDatabase, postgres, sharing } from "./kit.ts"
import { roundRobin } from "./nginx.ts"

const headers = { authorization: "Bearer ann" }
const ids = Array.from({ length: 100 }, (_, at) => `t${at}`)

/** Each thread is open in two tabs at once. A tab sends its next message as soon as the last has been accepted. */
const tabs = [["a1", "a2"], ["b1"]]

const textOf = (message: UIMessage | undefined) =>
  message?.parts.map((part) => (part.type === "text" ? part.text : "")).join("")

const replica = async (url: string, stallsAfter = Infinity) => {
  const [runnerPort, port] = [await freePort(), await freePort()]
  const launched = await launch("test/cluster/chatRunner.ts", [url, runnerPort, port, stallsAfter].map(String))
  await launched.printed(/(ready)/)
  return { ...launched, port }
}

it(
  "answers each message of 100 threads once and in order, behind a round-robin proxy, while one of two runners is killed",
  { timeout: 180_000 },
  async () => {
    const url = await newDatabase()
    const [doomed, survivor] = [await replica(url, 20), await replica(url)]
    await sharing(url, 2)
    const proxy = await roundRobin([doomed.port, survivor.port])
    const transport = new DefaultChatTransport({ api: `${proxy.url}/chat`, headers })
    const failures: Array<string> = []

    /** Gives the text of the answer. After a failure it posts the message again, under the same id. */
    const ask = async (chatId: string, id: string, onAccepted: () => void): Promise<string | undefined> => {
      const messages: Array<UIMessage> = [{ id, role: "user", parts: [{ type: "text", text: `${chatId} ${id}` }] }]
      try {
        const request = { chatId, messages, trigger: "submit-message", messageId: undefined } as const
        const stream = await transport.sendMessages({ ...request, abortSignal: undefined })
        onAccepted()
        let last: UIMessage | undefined
        for await (last of readUIMessageStream({ stream, terminateOnError: true }));
        return textOf(last)
      } catch (error) {
        if (failures.push(String(error)) > 2000) throw error
        await sleep(250)
        return ask(chatId, id, onAccepted)
      }
    }
    const converse = async (chatId: string, tab: ReadonlyArray<string>) => {
      const answers: Array<Promise<unknown>> = []
      for (const id of tab) await new Promise<void>((accepted) => answers.push(ask(chatId, id, accepted)))
      return Promise.all(answers)
    }

    // By then 20 answers have stalled halfway, so the kill cuts off streams however quick the machine is.
    const kill = async () => {
      await doomed.printed(/((?:answering[^]*?){40})/)
      doomed.child.kill("SIGKILL")
    }
    // The threads start over some seconds, so that the kill finds some ended, some at work, and some being sent to.
    const talk = ids.map((id, at) => sleep(at * 50).then(() => Promise.all(tabs.map((tab) => converse(id, tab)))))
    const [answers] = await Promise.all([Promise.all(talk), kill()])

    expect(failures).not.toEqual([])
    await eventually(() => expect(Math.min(proxy.served(doomed.port), proxy.served(survivor.port))).toBeGreaterThan(10))
    expect(answers).toEqual(ids.map((id) => tabs.map((tab) => tab.map((message) => `re: ${id} ${message}`))))

    const pages: Array<Array<string | undefined>> = []
    for (const id of ids) {
      const page = (await (await fetch(`${proxy.url}/chat/${id}`, { headers })).json()) as {
        messages: Array<UIMessage>
      }
      pages.push(page.messages.map(textOf))
    }

    const agent = Agent.make("clerk", {})
    const read = Effect.fnUntraced(function* (id: string) {
      const thread = Thread.make(agent, { owner: "ann", id })
      return { events: yield* Stream.runCollect(thread.events()), ...(yield* thread.state) }
    })
    const reader = Durable.layerCluster({ host: "127.0.0.1", port: await freePort(), agents: [] })
    const stored = await Effect.runPromise(
      Effect.provide(Effect.forEach(ids, read, { concurrency: 4 }), Layer.provide(reader, postgres(url)))
    )

    for (const [at, { events, messages, status, usage }] of stored.entries()) {
      const sent = said(messages.filter(({ role }) => role === "user"))
      const byTab = tabs.map((tab) => tab.map((message) => `${ids[at]} ${message}`))
      expect(sent.toSorted()).toEqual(byTab.flat())
      expect(byTab.map((tab) => sent.filter((text) => tab.includes(text)))).toEqual(byTab)
      expect(said(messages)).toEqual(sent.flatMap((text) => [text, "calls look", "found", `re: ${text}`]))
      expect(pages[at]).toEqual(sent.flatMap((text) => [text, `re: ${text}`]))
      expect([status, usage.inputTokens + usage.outputTokens]).toEqual(["idle", sent.length * 20])
      expect(events.map(({ offset }) => offset)).toEqual(events.map((_, offset) => offset))
      expect(events.filter(({ _tag }) => _tag === "AgentFinished")).toHaveLength(sent.length)
    }
  }
)
