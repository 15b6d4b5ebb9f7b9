import { once } from "node:events"
import { createInterface } from "node:readline"
import { type Launched, launchShared } from "../../launch.ts"
import type { Api, Member, Order, Reports, Run } from "./orders.ts"

const processes = new Map<string, Launched>()
let chains = 0

/** The process of that name, started anew if a test has killed it. It speaks only of this chain. */
const join = async (name: string, chain: number) => {
  const launched = processes.get(name) ?? (await launchShared("test/a2a/processes/main.ts"))
  processes.set(name, launched)
  const { child, ended } = launched
  const reports: Array<{ chain: number; type: string; value: never }> = []
  const lines = createInterface({ input: child.stdout }).on("line", (line) => reports.push(JSON.parse(line)))

  const all = <K extends keyof Reports>(type: K): Array<Reports[K]> =>
    reports.filter((report) => report.chain === chain && report.type === type).map(({ value }) => value)

  const heard = async <K extends keyof Reports>(type: K, index = 0): Promise<Reports[K]> => {
    const found = all(type)[index]
    if (found !== undefined) return found
    const next = await Promise.race([once(lines, "line"), ended])
    if ("stderr" in next) throw new Error(`${name} ended before it reported "${type}": ${next.stderr}`)
    return heard(type, index)
  }
  const tell = (order: Order) => void child.stdin.write(`${JSON.stringify({ chain, order })}\n`)
  const serve = (api: Api, member: Member) => {
    const served = all("address").length
    tell({ type: "serve", api, member })
    return heard("address", served)
  }
  return {
    all,
    heard,
    tell,
    serve,
    /** Waits until all that it has reported so far has been read. */
    flushed: () => serve("promise", { id: "spare", peers: [] }),
    signal: (signal: NodeJS.Signals) => child.kill(signal),
    kill: () => void (child.kill("SIGKILL"), processes.delete(name)),
    leave: () => void (lines.close(), child.stdout.resume())
  }
}

/** New agents in three processes: a calls b, and b calls c or a. */
export const connect = async (apis: readonly [Api, Api, Api], orphanTimeout?: number) => {
  const chain = chains++
  const [a, b, c] = await Promise.all([join("a", chain), join("b", chain), join("c", chain)])
  const peers = await Promise.all([
    c.serve(apis[2], { id: "c", peers: [], orphanTimeout }),
    a.serve(apis[0], { id: "a", peers: [], orphanTimeout })
  ])
  const middle = await b.serve(apis[1], { id: "b", peers, orphanTimeout })
  const start = (run: Run) => a.tell({ type: "run", api: apis[0], member: { id: "a", peers: [middle] }, run })
  const run = async (run: Run) => {
    start(run)
    const outcome = await a.heard("outcome")
    await Promise.all([b.flushed(), c.flushed()])
    return outcome
  }
  return { a, b, c, start, run, leave: () => [a, b, c].forEach(({ leave }) => leave()) }
}

export const killAll = () => {
  for (const { child } of processes.values()) child.kill("SIGKILL")
  processes.clear()
}
