// The callers of the replicas in `replica.ts`: the official A2A client and ours. Neither repeats a request that failed.
import { randomUUID } from "node:crypto"
import { AgentCard, SendMessageRequest, type StreamResponse, Task, TaskPushNotificationConfig } from "@a2a-js/sdk"
import { type Client, ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client"
import { createAgentClient, type ToolError } from "effect-troupe"
import * as Wire from "../../src/a2a/protocol.ts"
import type { Ledger } from "./ledger.ts"

export interface Job {
  readonly name: string
  readonly agent: "desk" | "till" | "billing"
  readonly tool: "pay" | "hold" | "look" | "refund" | "book" | "watch"
  readonly contextId: string
  /** `"ours"` is our client. The others are the official one, and say how it sends. */
  readonly via: "ours" | "stream" | "blocking" | "immediate"
  readonly binding: "JSONRPC" | "HTTP+JSON"
  /** The job's name is the token of its push config. */
  readonly pushes: boolean
  /** Whether it is cancelled in place of an answer, or while it works. */
  readonly cancels: boolean
  /** Called when the task waits for its caller. It resolves when the caller is to answer or cancel. */
  readonly decide: () => Promise<unknown>
}

/** How a task ended, as its caller was told: its answer, `"cancelled"`, or the reason of its failure. */
export type End = string

const headers = { authorization: "Bearer ann" }
const fetchImpl: typeof fetch = (url, init) =>
  fetch(url, { ...init, headers: { ...Object.fromEntries(new Headers(init?.headers)), ...headers } })

const toWire = (task: Task) => Task.toJSON(task) as Wire.Task
const isSettled = ({ status }: Wire.Task) => Wire.isTerminal(status.state) || Wire.isInterrupted(status.state)

/** A model-driven agent gives its tool's failure in words alone. */
const failure = (text: string): End => (text.includes("its outcome is unknown") ? "OutcomeUnknown" : text)

export const endOf = (task: Wire.Task): End => {
  const { artifacts, status } = task
  if (status.state === "TASK_STATE_COMPLETED")
    return (artifacts ?? []).flatMap(({ parts }) => parts.map((it) => it.text)).join()
  if (status.state === "TASK_STATE_CANCELED") return "cancelled"
  return failure(JSON.stringify(status))
}

export const callers = (proxy: string, hook: string, ledger: Ledger) => {
  const seen = { resubscriptions: 0, unacknowledged: 0 }
  const clients = new Map<string, Promise<Client>>()
  const connect = async (agent: string, binding: string) => {
    const card = AgentCard.fromJSON(await (await fetch(`${proxy}/${agent}/.well-known/agent-card.json`)).json())
    const supportedInterfaces = card.supportedInterfaces.filter(
      ({ protocolBinding, protocolVersion }) => protocolBinding === binding && protocolVersion === "1.0"
    )
    const transports = [new JsonRpcTransportFactory({ fetchImpl }), new RestTransportFactory({ fetchImpl })]
    return new ClientFactory({ transports }).createFromAgentCard({ ...card, supportedInterfaces })
  }
  const clientFor = (agent: string, binding = "JSONRPC") => {
    const key = `${agent} ${binding}`
    return clients.get(key) ?? clients.set(key, connect(agent, binding)).get(key)!
  }

  /** The agent's tasks, or those of one context. */
  const list = async (agent: string, contextId = "", pageToken = ""): Promise<Array<Wire.Task>> => {
    const query = { tenant: "", contextId, pageToken, pageSize: 100, includeArtifacts: true, status: 0 }
    const page = await (await clientFor(agent)).listTasks({ ...query, statusTimestampAfter: undefined })
    return [...page.tasks.map(toWire), ...(page.nextPageToken ? await list(agent, contextId, page.nextPageToken) : [])]
  }

  const cancel = async (client: Client, { name }: Job, id: string) => {
    const task = toWire(await client.cancelTask({ tenant: "", id, metadata: undefined }))
    ledger.write("cancelled", name)
    return endOf(task)
  }

  /** Reads a stream until it ends or breaks, or its first event shows a settled task. It gives the task's id. */
  const read = async (stream: AsyncIterable<StreamResponse>, leavesAtOnce = false) => {
    let id: string | undefined
    try {
      for await (const { payload } of stream) {
        if (payload?.$case !== "task") continue
        id = payload.value.id
        if (leavesAtOnce || isSettled(toWire(payload.value))) break
      }
    } catch (error) {
      if (id === undefined) throw error
    }
    return id!
  }

  const official = async (job: Job): Promise<End> => {
    const { agent, contextId, name, tool, via } = job
    const client = await clientFor(agent, job.binding)
    const get = async (id: string) => toWire(await client.getTask({ tenant: "", id }))
    const webhook = { id: "hook", url: hook, token: name }
    const send = async (fields: object, taskPushNotificationConfig?: object) => {
      const request = SendMessageRequest.fromJSON({
        message: { messageId: randomUUID(), role: "ROLE_USER", contextId, ...fields },
        configuration: { returnImmediately: via === "immediate", taskPushNotificationConfig }
      })
      if (via !== "stream") return toWire((await client.sendMessage(request)) as Task)
      return get(await read(client.sendMessageStream(request), tool === "watch"))
    }

    const first =
      agent === "till"
        ? { parts: [{ data: { job: name } }], metadata: { skillId: tool } }
        : { parts: [{ text: `${tool} ${name}` }] }
    const pushesLater = job.pushes && via === "immediate"
    let task = await send(first, job.pushes && !pushesLater ? webhook : undefined)
    const { id } = task
    if (pushesLater)
      await client.createTaskPushNotificationConfig(TaskPushNotificationConfig.fromJSON({ ...webhook, taskId: id }))

    while (!Wire.isTerminal(task.status.state)) {
      if (tool === "watch" || Wire.isInterrupted(task.status.state)) {
        await job.decide()
        if (job.cancels) return cancel(client, job, id)
        ledger.write("approved", name)
        task = await send({ taskId: id, parts: [{ text: "yes" }] })
      } else {
        // A task that has ended meanwhile refuses a subscription.
        const refusal = await read(client.resubscribeTask({ tenant: "", id })).then(
          () => undefined,
          (error: Error) => error
        )
        if (refusal === undefined) seen.resubscriptions++
        task = await get(id)
        if (refusal && !isSettled(task) && !/terminated|fetch failed/.test(refusal.message)) throw refusal
      }
    }
    return endOf(task)
  }

  const ours = async (job: Job): Promise<End> => {
    const { agent, contextId, name, tool } = job
    const client = createAgentClient({ address: `${proxy}/${agent}`, headers, timeout: 300_000 })
    const abort = new AbortController()
    const onInput = async ({ kind }: { kind: string }) => {
      await job.decide()
      if (job.cancels) return (abort.abort(), new Promise<never>(() => {}))
      ledger.write("approved", name)
      return kind === "approval" || "yes"
    }
    if (tool === "watch") void job.decide().then(() => abort.abort())
    const [skill, input] = agent === "till" ? [tool, { job: name }] : ["ask", { message: `${tool} ${name}` }]
    try {
      let last = ""
      for await (const { text, type } of await client.call(skill, input, { contextId, onInput, signal: abort.signal }))
        last = type === "error" ? failure(text ?? "") : (text ?? "")
      return last
    } catch (error) {
      const { message, reason } = error as ToolError
      if (reason?._tag !== "Aborted") return failure(message)
      if (reason.unacknowledged === undefined) return (ledger.write("cancelled", name), "cancelled")
      // It waits only a second for that, so the caller makes sure.
      seen.unacknowledged++
      const [task] = await list(agent, contextId)
      return await cancel(await clientFor(agent), job, task!.id)
    } finally {
      await client.close()
    }
  }

  const call = (job: Job): Promise<End> => (job.via === "ours" ? ours(job) : official(job)).catch(String)
  return { call, list, seen }
}
