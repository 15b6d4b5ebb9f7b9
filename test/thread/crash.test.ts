import { readFileSync, writeFileSync } from "node:fs"
import { Conversation, Message } from "effect-troupe"
import { expect, it } from "vitest"
import { diceOf, seeds } from "../durable/chaos/dice.ts"
import { scratchFile } from "../durable/kit.ts"
import { launch } from "../launch.ts"
import { type Command, type Entry, type Report, scriptOf, type Send } from "./crashScript.ts"

const maxKills = 8

/** The messages that the history must have, in order. Those that steer a turn come before the turns that were queued. */
const keptOf = (script: ReadonlyArray<Command>, runIds: ReadonlyArray<string | undefined>) => {
  let kept: Array<Send & { readonly turn: number }> = []
  for (const [at, command] of script.entries()) {
    if (command.op !== "send") continue
    const cut = command.replace ? kept.findIndex(({ messageId }) => messageId === command.replace) : kept.length
    expect(runIds[at] === undefined, `whether ${command.messageId} was refused`).toBe(cut === -1)
    if (cut === -1) continue
    kept = [...kept.slice(0, cut), { ...command, turn: runIds.indexOf(runIds[at]) }].sort((a, b) => a.turn - b.turn)
  }
  return kept.map(({ text }) => text)
}

it.for(seeds(2))(
  "keeps each acknowledged message once, and goes on by itself, through kills of a busy process (CHAOS_SEED=%i)",
  { timeout: 120_000 },
  async (seed) => {
    const [filename, diary, dice] = [scratchFile(), scratchFile("diary"), diceOf(`thread kills ${seed}`)]
    writeFileSync(diary, "")
    let kills = 0
    const live = async (): Promise<Array<Report>> => {
      const killAt = kills < maxKills ? dice.between(50, 1200) : 0
      // A life that rests first sends nothing until the turns that it found have ended or wait for a person.
      const args = [filename, diary, seed, killAt, dice.pick(["rest", "send"])].map(String)
      const { child, ended } = await launch("test/thread/crashRunner.ts", args)
      const { code, stderr, stdout } = await ended
      if (child.signalCode === "SIGKILL") return (kills++, live())
      expect(code, stderr).toBe(0)
      return JSON.parse(/^report (.*)$/m.exec(stdout)![1]!)
    }
    const reports = await live()
    const entries = readFileSync(diary, "utf8")
      .trim()
      .split("\n")
      .map((line): Entry => JSON.parse(line))

    expect(kills).toBeGreaterThan(3)
    const paid = entries.flatMap((entry) => (entry._tag === "Paid" ? [entry.message] : []))
    expect(paid).toEqual([...new Set(paid)])

    for (const { events, id, state } of reports) {
      const runIds = entries.flatMap((entry) => (entry._tag === "Done" && entry.id === id ? [entry.runId] : []))
      const kept = keptOf(scriptOf(String(seed), id), runIds)
      const textsOf = (role: Message.Message["role"]) =>
        state.messages.filter((message) => message.role === role).map(({ parts }) => Message.toText(parts))
      // A message that answered a question is in the result of the tool that asked.
      const answers = textsOf("tool").flatMap((text) => /^answer (\S+ \S+)$/.exec(text)?.[1] ?? [])
      expect([...textsOf("user"), ...answers].sort(), id).toEqual(kept.toSorted())
      expect(Conversation.make(state.messages).messages, id).toEqual(state.messages)
      expect([state.status, textsOf("assistant").at(-1)], id).toEqual(["idle", `re: ${kept.at(-1)}`])
      // An answer may overtake a message that steers its turn, so only a thread with no questions has one right order.
      if (id.startsWith("edited")) expect(textsOf("user"), id).toEqual(kept)

      const seen = entries.flatMap((entry) => (entry._tag === "Seen" && entry.id === id ? [entry.event] : []))
      expect(events.map(({ offset }) => offset)).toEqual(events.map((_, at) => at))
      expect(seen, id).toEqual(events.slice(0, Math.max(1, seen.length)))
      const ends = events.filter(({ key, tag }) => key === "0" && (tag === "AgentFinished" || tag === "AgentFailed"))
      expect(ends.length, `the last events of the turns of ${id}`).toBe(new Set(runIds.filter(Boolean)).size)
    }
  }
)
