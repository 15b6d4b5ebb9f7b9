import { writeFileSync } from "node:fs"
import { setTimeout as sleep } from "node:timers/promises"
import { expect, it, vi } from "vitest"
import { receiver } from "../a2a/receiver.ts"
import { scratchFile } from "../durable/kit.ts"
import { launch } from "../launch.ts"
import { freePort, newDatabase, query, sharing } from "./kit.ts"
import { ledgerAt } from "./ledger.ts"
import { manualSite, roundRobin } from "./nginx.ts"
import { callers, type End, endOf, type Job } from "./replicaCallers.ts"

const until = <A>(check: () => A | Promise<A>) => vi.waitFor(check, { timeout: 120_000, interval: 100 })

const gate = () => {
  let open = () => {}
  return { opened: new Promise<void>((resolve) => (open = resolve)), open }
}

const setUp = async () => {
  const [url, hook, ledger] = [await newDatabase(), await receiver(), ledgerAt(scratchFile("ledger"))]
  const ports = new Set<number>()
  while (ports.size < 6) ports.add(await freePort())
  const [httpPorts, runnerPorts] = [[...ports].slice(0, 3), [...ports].slice(3)]
  const start = async (at: number, agents: ReadonlyArray<Job["agent"]>) => {
    const [port, runnerPort] = [httpPorts[at]!, runnerPorts[at]!]
    const args = [url, `${runnerPort}`, `${port}`, ledger.file, new URL(hook.url).origin, ...agents]
    const { child, ended } = await launch("test/cluster/replica.ts", args)
    const readiness = async () => (await fetch(`http://127.0.0.1:${port}/desk/readyz`)).status
    await until(async () => expect(await readiness()).toBe(200))
    return { agents, child, ended, port, readiness, runnerPort }
  }
  const replicas = await Promise.all([0, 1, 2].map((at) => start(at, ["desk", "till"])))
  const proxy = await roundRobin(httpPorts, manualSite)
  return { url, hook, ledger, proxy, replicas, start, ...callers(proxy.url, hook.url, ledger) }
}

interface Sent extends Job {
  /** The jobs of its context so far, its own included. */
  readonly history: ReadonlyArray<string>
  readonly ended: Promise<End>
  end?: End
  isWaiting?: boolean
}

const rightEndOf = ({ agent, cancels, history, name }: Sent): End =>
  cancels ? "cancelled" : agent === "till" ? `did ${name}` : `did ${name} after ${history.join()}`

it("serves 500 tasks through a rolling deploy that adds an agent and a kill -9, and loses or repeats none", async () => {
  const { call, hook, ledger, list, proxy, replicas, seen, start, url } = await setUp()
  const jobs: Array<Sent> = []
  let agents: ReadonlyArray<Job["agent"]> = ["desk", "till"]
  const ticks = (job: string) => ledger.read().some((line) => line.job === job && line.event === "ticked")

  /** Starts a task. Its caller answers or cancels it once `decided` resolves. What is not given goes round in turn. */
  const send = (wave: number, tool: Job["tool"], decided: Promise<unknown>, given: Partial<Sent> = {}) => {
    const at = jobs.filter((job) => job.tool === tool).length
    const name = `${wave}-${tool}-${at}`
    const via = (["ours", "stream", "immediate", "ours", "blocking"] as const)[at % 5]!
    const isLong = tool === "hold" || tool === "look" || tool === "watch"
    const job: Omit<Sent, "ended"> = {
      name,
      tool,
      agent: agents[at % agents.length]!,
      contextId: name,
      // A blocking call on a task that is held would only make each stop take 10 s longer.
      via: via === "blocking" && isLong ? "stream" : via,
      binding: at % 7 < 4 ? "JSONRPC" : "HTTP+JSON",
      pushes: via !== "ours",
      cancels: tool === "watch",
      decide: async () => {
        if (tool === "watch") await until(() => expect(ticks(name), name).toBe(true))
        job.isWaiting = true
        await decided
        job.isWaiting = false
      },
      ...given,
      history: [...(given.history ?? []), name]
    }
    const sent = Object.assign(job, { ended: call(job).then((end) => (job.end = end)) })
    jobs.push(sent)
    return sent
  }

  const now = Promise.resolve()
  /** Three turns in one context, of which the second waits for `decided`. */
  const converse = async (wave: number, decided: Promise<unknown>) => {
    const first = send(wave, "pay", now, { agent: agents.findLast((agent) => agent !== "till")! })
    const { agent, contextId } = first
    await first.ended
    const second = send(wave, "refund", decided, { agent, contextId, history: first.history })
    await second.ended
    await send(wave, "pay", now, { agent, contextId, history: second.history }).ended
  }

  /** The jobs whose calls this process has begun and not finished. */
  const atWorkIn = (pid: number | undefined) => {
    const lines = ledger.read().filter((line) => line.pid === pid)
    const done = new Set(lines.filter(({ event }) => event === "acted").map(({ job }) => job))
    return jobs.filter(({ end, name }) => end === undefined && !done.has(name) && lines.some(({ job }) => job === name))
  }

  /** Leaves tasks waiting for their callers, and calls of each kind at work on this replica. */
  const load = async (wave: number, replica: (typeof replicas)[number], decided: Promise<unknown>) => {
    await sharing(url, 3)
    const waiting = [
      ...Array.from({ length: 12 }, (_, at) => send(wave, "refund", decided, { cancels: at % 4 === 3 })),
      ...Array.from({ length: 8 }, () => send(wave, "book", decided))
    ]
    for (let count = 0; count < 5; count++) void converse(wave, decided)
    await until(() => expect(waiting.filter(({ isWaiting }) => !isWaiting)).toEqual([]))

    // Nothing chooses a task's runner, so these are sent until the replica has each kind.
    const kinds = replica.agents.flatMap((agent) =>
      (["hold", "look", "watch"] as const).map((tool) => ({ agent, tool }))
    )
    for (let missing = kinds; missing.length > 0;) {
      const sent = missing.map(({ agent, tool }) => send(wave, tool, decided, { agent }))
      await until(() => expect(ledger.read().map(({ job }) => job)).toEqual(expect.arrayContaining(names(sent))))
      const atWork = atWorkIn(replica.child.pid)
      missing = kinds.filter(({ agent, tool }) => !atWork.some((job) => job.agent === agent && job.tool === tool))
    }
    return waiting
  }

  /** New tasks, whose callers decide at once. At most 8 are open at a time, so a busy machine is not swamped. */
  const traffic = (wave: number, count: number) => {
    const tools = ["pay", "refund", "pay", "book", "pay", "watch", "pay"] as const
    let sent = 0
    const caller = async () => {
      while (sent < count) await Promise.all([send(wave, tools[sent++ % tools.length]!, now).ended, sleep(200)])
    }
    return Promise.all(Array.from({ length: 8 }, caller))
  }

  const allEnded = async () => {
    // A conversation sends its next turn in the same tick in which the last one ends.
    await until(() => expect(names(jobs.filter(({ end }) => end === undefined))).toEqual([]))
  }
  const names = (some: ReadonlyArray<Sent>) => some.map(({ name }) => name)
  const wrongEnds = (some: ReadonlyArray<Sent>) =>
    some.filter((job) => job.end !== rightEndOf(job)).map(({ agent, end, name, via }) => ({ name, agent, via, end }))
  const release = (wave: number) => writeFileSync(ledger.releaseOf(`${wave}`), "")
  const upgraded = ["desk", "till", "billing"] as const

  // The deploy.
  for (const [wave, old] of replicas.entries()) {
    const { open, opened } = gate()
    const waiting = await load(wave, old, opened)
    const held = atWorkIn(old.child.pid).filter(({ tool }) => tool === "hold")
    const flowing = traffic(wave, 80)
    old.child.kill("SIGTERM")
    // Its runner has begun to stop once it has left the cluster.
    const registered = `select 1 from troupe_engine_runners where address = '127.0.0.1:${old.runnerPort}'`
    await until(async () => expect(await query(url, registered)).toEqual([]))
    expect(await old.readiness()).toBe(503)
    expect(names(atWorkIn(old.child.pid))).toEqual(expect.arrayContaining(names(held)))
    expect(waiting.filter(({ isWaiting }) => isWaiting)).toHaveLength(20)
    release(wave)
    open()
    expect(await old.ended).toMatchObject({ code: 0 })
    replicas[wave] = await start(wave, upgraded)
    agents = upgraded
    // These arrive while the replicas after this one still lack the agent.
    await Promise.all(Array.from({ length: 6 }, () => send(wave, "refund", now, { agent: "billing" }).ended))
    await flowing
  }
  await allEnded()
  expect(wrongEnds(jobs)).toEqual([])

  // The crash.
  const { child, ended } = replicas[1]!
  const { open, opened } = gate()
  const waiting = await load(3, replicas[1]!, opened)
  const flowing = traffic(3, 80)
  const before = jobs.length
  await until(() => expect(jobs.length).toBeGreaterThan(before + 8))
  child.kill("SIGKILL")
  await ended
  const openAtKill = jobs.filter(({ end }) => end === undefined)
  const cutOff = atWorkIn(child.pid)
  expect(waiting.filter(({ isWaiting }) => isWaiting)).toHaveLength(20)
  release(3)
  open()
  await flowing
  await allEnded()

  const lines = ledger.read()
  const linesOf = ({ name }: Sent) => lines.filter(({ job }) => job === name)
  const eventsOf = (job: Sent) => linesOf(job).map(({ event }) => event)
  const isUnsafe = ({ tool }: Sent) => tool !== "look" && tool !== "watch"
  expect(jobs.length).toBeGreaterThanOrEqual(500)

  // The kill may also fall just before a tool writes its first line, or just after its last.
  const mayBeUnknown = (job: Sent) =>
    isUnsafe(job) &&
    openAtKill.includes(job) &&
    linesOf(job).every(({ pid }) => pid === child.pid || pid === process.pid)
  const unknown = jobs.filter((job) => job.end === "OutcomeUnknown" && mayBeUnknown(job))
  expect(wrongEnds(jobs.filter((job) => !unknown.includes(job)))).toEqual([])
  expect(names(unknown)).toEqual(expect.arrayContaining(names(cutOff.filter(({ tool }) => tool === "hold"))))

  // What the tools did. An unsafe call ran once, and only after its approval. Nothing followed a cancel.
  for (const job of jobs) {
    const events = eventsOf(job).filter((event, at, all) => event !== "ticked" || all[at - 1] !== "ticked")
    const whole = [...(job.tool === "refund" || job.tool === "book" ? ["approved"] : []), "began", "acted"]
    const expected = job.cancels
      ? [...(job.tool === "watch" ? ["ticked"] : []), "cancelled"]
      : unknown.includes(job)
        ? whole.slice(0, events.length)
        : job.tool === "look" && cutOff.includes(job)
          ? ["began", ...whole]
          : whole
    expect(events, job.name).toEqual(expected)
  }

  // The server has each task once, with the end that its caller was told, and no run is left open or blocked.
  const stored = (await Promise.all(upgraded.map((agent) => list(agent)))).flat()
  expect(stored.map((task) => `${task.contextId} ${endOf(task)}`).sort()).toEqual(
    jobs.map(({ contextId, end }) => `${contextId} ${end}`).sort()
  )
  expect(await query(url, "select * from troupe_runs where state not in ('completed', 'failed', 'cancelled')")).toEqual(
    []
  )

  const pushed = jobs.filter(({ pushes }) => pushes)
  await until(() => {
    const last = new Map(
      hook.posts.map(({ body, headers }) => [headers["x-a2a-notification-token"], endOf(body.task!)])
    )
    expect(Object.fromEntries(last)).toEqual(Object.fromEntries(pushed.map(({ end, name }) => [name, end])))
  })
  expect(ledger.read()).toHaveLength(lines.length)
  expect(seen.resubscriptions).toBeGreaterThan(20)
  for (const { port } of replicas) expect(proxy.served(port)).toBeGreaterThan(100)
  const cancelled = jobs.filter(({ cancels }) => cancels).length
  console.log({ tasks: jobs.length, cancelled, unknown: unknown.length, pushed: pushed.length, ...seen })
}, 400_000)
