import * as ai from "ai"
import { expect } from "vitest"
import { asJson, type Served, until } from "./kit.ts"

/** Copies each message that it is given, as React's state does, so a change that the client does not announce is lost. */
const stateOf = (messages: Array<ai.UIMessage>): ai.ChatState<ai.UIMessage> => ({
  status: "ready",
  error: undefined,
  messages,
  pushMessage(message) {
    this.messages = [...this.messages, structuredClone(message)]
  },
  popMessage() {
    this.messages = this.messages.slice(0, -1)
  },
  replaceMessage(index, message) {
    this.messages = this.messages.with(index, structuredClone(message))
  },
  snapshot: (thing) => structuredClone(thing)
})

export const historyOf = async ({ get }: Served): Promise<Array<ai.UIMessage>> =>
  ((await (await get("/t1")).json()) as { messages: Array<ai.UIMessage> }).messages

const describe = (part: ai.UIMessage["parts"][number]): string => {
  if (ai.isToolUIPart(part)) return `${ai.getToolName(part)} ${part.state}`
  return part.type === "text" ? part.text : part.type
}

/** The stock client, on the chat "t1", after it has loaded the history. */
export const loadPage = async (served: Served, sdk = ai) => {
  const { api, fetch, headers } = served
  class Page extends sdk.AbstractChat<ai.UIMessage> {
    /** Each message as a list of its parts. */
    get shown() {
      return this.messages.map(({ parts }) => parts.filter(({ type }) => type !== "step-start").map(describe))
    }

    get approvals() {
      return this.lastMessage!.parts.filter(ai.isToolUIPart).filter((part) => part.state === "approval-requested")
    }

    shows(text: string) {
      return until(() => expect(this.shown.flat()).toContain(text))
    }

    async click(tool: string, approved = true, reason?: string) {
      const { id } = this.approvals.find((part) => ai.getToolName(part) === tool)!.approval
      await this.addToolApprovalResponse({ id, approved, ...(reason && { reason }) })
    }

    /** Answers the last open approval, and waits for the end of the request that the stock helper then makes. */
    async answer(tool: string, approved = true, reason?: string) {
      const before = finished
      await this.click(tool, approved, reason)
      await until(() => expect(finished).toBeGreaterThan(before))
      expect(this.error).toBeUndefined()
    }
  }
  let finished = 0
  return new Page({
    id: "t1",
    state: stateOf(await historyOf(served)),
    transport: new sdk.DefaultChatTransport({ api, headers, fetch }),
    sendAutomaticallyWhen: sdk.lastAssistantMessageIsCompleteWithApprovalResponses,
    onFinish: () => finished++
  })
}

export type Page = Awaited<ReturnType<typeof loadPage>>

export const expectSameAfterReload = async (served: Served, page: Page) => {
  const reloaded = await loadPage(served)
  await reloaded.resumeStream()
  expect(asJson(reloaded.messages)).toEqual(asJson(page.messages))
  await ai.validateUIMessages({ messages: reloaded.messages.filter(({ parts }) => parts.length > 0) })
  expect(served.wire.text).not.toContain("SECRET")
}
