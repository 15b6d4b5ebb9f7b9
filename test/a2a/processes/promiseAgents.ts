import { once } from "node:events"
import {
  buildAgentTools,
  type BuildAgentToolsOptions,
  type Context,
  createAgentClient,
  createAgentServer,
  defineSkill,
  executeAnthropicToolUse
} from "effect-troupe"
import { type Agents, counted, type Report } from "./orders.ts"

const delegate = async (peers: ReadonlyArray<string>, route: string, options: BuildAgentToolsOptions) => {
  const cards = await Promise.all(peers.map((address) => createAgentClient({ address }).getAgentCard()))
  const [first, ...rest] = route.split(" ")
  const message = rest.join(" ")
  const { tools } = buildAgentTools(cards, options)
  // Approval is asked for a whole skill, so here `refund` is a skill of its own.
  const name = tools.find((tool) => tool.name === `${first}_${message}`)?.name ?? `${first}_ask`
  return executeAnthropicToolUse(tools, { name, input: { message } })
}

const act = async (action: string, ctx: Context, report: Report) => {
  report("started", action)
  switch (action) {
    case "wait":
      await once(ctx.signal, "abort")
      report("stopped", action)
      return "gave up"
    case "question":
      return ctx.ask("Which colour?")
    case "count":
      for (const text of counted) ctx.stream.send({ type: "progress", text })
      return "counted"
    case "inspect":
      return JSON.stringify({ metadata: ctx.metadata.getMap() })
    default:
      throw new Error(`no action is called ${action}`)
  }
}

const serve: Agents["serve"] = async ({ id, orphanTimeout, peers }, report) => {
  const ask = defineSkill("ask", (params, ctx) => {
    const { message } = params as { message: string }
    if (!message.includes(" ")) return act(message, ctx, report)
    return delegate(peers, message, { metadata: ctx.metadata.getMap(), signal: ctx.signal, parentStream: ctx.stream })
  })
  const refund = defineSkill("refund", () => (report("started", "refund"), "refunded"), { needsApproval: true })
  const limits = { orphanTimeout }
  const server = createAgentServer({ agentId: id, address: "a2a://127.0.0.1:0", skills: [ask, refund], limits })
  return `a2a://127.0.0.1:${await server.start()}`
}

export const promiseAgents: Agents = {
  serve,
  // In this API an agent is always a server, so the root process calls its own.
  run: async (member, { answer, metadata, route, timeout }, report, signal) => ({
    text: await delegate([await serve(member, report)], `${member.id} ${route}`, {
      metadata,
      signal,
      timeout,
      parentStream: { send: ({ text }) => report("progress", text) },
      onInput: answer === undefined ? undefined : (request) => (report("request", request), answer)
    })
  })
}
