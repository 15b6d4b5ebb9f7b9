/**
 * The users in a chaos trial. They start runs, follow their events, answer their requests and cancel one, through any
 * runner that is up. They remember all that they were told, and in the end check that it is still true.
 */
import { existsSync, readFileSync } from "node:fs"
import { setTimeout as sleep } from "node:timers/promises"
import type { AgentEvent, Call } from "effect-troupe"
import type { Durable } from "effect-troupe/durable"
import { expect } from "vitest"
import { type Dice, diceOf } from "./dice.ts"
import type { RunnerProcess } from "./process.ts"
import type { Command } from "./serve.ts"
import { paymentsPerRun } from "./workload.ts"

type StoredEvent = AgentEvent & { readonly offset: number }

/** A run that has not ended by then is taken to be stuck. This is no measure of speed. */
const stuckAfter = 120_000

/** A time limit for a test, which leaves a stuck trial the time to say why it failed. */
export const trialTimeout = stuckAfter + 60_000

interface Run {
  readonly runId: string
  readonly dice: Dice
  /** The payment after which the run is cancelled, if it is to be. */
  readonly cancelAfter: number | undefined
  /** The events that its reader was given. */
  readonly given: Array<StoredEvent>
  /** The ids of the requests whose answer was acknowledged. */
  readonly answered: Set<string>
  /** The last status that was read. */
  status?: Durable.Status
}

export class Trial {
  private readonly log: string
  private readonly runners: () => ReadonlyArray<RunnerProcess>
  private readonly runs: ReadonlyArray<Run>
  private isOver = false

  /** `runners` gives the processes of the moment, and `log` is the file that their payments go to. */
  constructor(options: { name: string; runs: number; log: string; runners: () => ReadonlyArray<RunnerProcess> }) {
    this.log = options.log
    this.runners = options.runners
    this.runs = Array.from({ length: options.runs }, (_, at) => {
      const runId = `${options.name}-${at}`
      const dice = diceOf(runId)
      const cancelAfter = at === 0 ? dice.between(0, paymentsPerRun - 1) : undefined
      return { runId, dice, cancelAfter, given: [], answered: new Set() }
    })
  }

  /** Fails once the trial is over, which ends every loop that waits here. */
  async pause(millis: number): Promise<void> {
    await sleep(millis, undefined, { ref: false })
    if (this.isOver) throw new Error("The trial is over")
  }

  /** The names of the payments that have begun, in order. */
  private payments(runs = this.runs): Array<string> {
    const names = existsSync(this.log) ? readFileSync(this.log, "utf8").split("\n").slice(0, -1) : []
    return names.filter((name) => runs.some(({ runId }) => name.startsWith(`${runId}/`)))
  }

  /** Whether every run has been seen to end. */
  hasEnded(): boolean {
    return this.runs.every(({ status }) => status !== undefined && !["running", "waiting"].includes(status.status))
  }

  /** Waits until this share of the payments of the runs that are not cancelled has begun, or all runs have ended. */
  async progress(percent: number): Promise<void> {
    const wanted = ((this.runs.length - 1) * paymentsPerRun * percent) / 100
    while (this.payments().length < wanted && !this.hasEnded()) await this.pause(5)
  }

  /** Sends a command until a runner gives a definite reply. `wasRetried` means that an earlier try may have acted. */
  private async ask(run: Run, command: () => Command, onEvent?: (event: unknown) => void) {
    for (let wasRetried = false; ; wasRetried = true) {
      while (!this.runners().some(({ isUp }) => isUp())) await this.pause(20)
      const reply = await run.dice.pick(this.runners().filter(({ isUp }) => isUp())).ask(command(), onEvent)
      if (reply.error !== "Killed" && reply.error !== "Unavailable") return { ...reply, wasRetried }
      await this.pause(100)
    }
  }

  private async status(run: Run): Promise<Durable.Status> {
    const { error, value } = await this.ask(run, () => ({ op: "status", runId: run.runId }))
    expect(error, `${run.runId} was started, and its status cannot be read`).toBeUndefined()
    return value as Durable.Status
  }

  /** Adds the run's events to `events`. After a failure it goes on from the last one, as a real reader would. */
  private async read(run: Run, events: Array<StoredEvent>, follow: boolean): Promise<void> {
    const { error } = await this.ask(
      run,
      () => ({ op: "events", runId: run.runId, offset: (events.at(-1)?.offset ?? -1) + 1, follow }),
      (event) => events.push(event as StoredEvent)
    )
    expect(error, `${run.runId} was started, and its events cannot be read`).toBeUndefined()
  }

  private async answer(run: Run, request: Call.InputRequest): Promise<void> {
    const { answered, runId } = run
    const requestId = request.id
    expect(answered.has(requestId), `${runId} lost the answer to ${requestId}`).toBe(false)
    const answer = request.kind === "approval" ? true : `yes to ${runId}`
    const { error, wasRetried } = await this.ask(run, () => ({ op: "answer", runId, requestId, answer }))
    if (error === undefined || (error === "AlreadyAnswered" && wasRetried)) return void answered.add(requestId)
    // A crash can end the tool that asked, which takes its question with it. An approval always stays.
    expect([error, request.kind], `${runId} refused the answer to ${requestId}`).toEqual(["UnknownRequest", "question"])
  }

  /** Answers a run's requests until it has ended, and cancels it if it is the one to cancel. */
  private async attend(run: Run): Promise<void> {
    const { cancelAfter, runId } = run
    while (true) {
      const { pending, status } = (run.status = await this.status(run))
      if (status !== "running" && status !== "waiting") return
      const isAtLastApproval = pending.some((request) => JSON.stringify(request).includes(`${runId}/last`))
      if (cancelAfter !== undefined && (isAtLastApproval || this.payments([run]).length >= cancelAfter)) {
        const { error } = await this.ask(run, () => ({ op: "cancel", runId }))
        expect(error, `${runId} refused to be cancelled`).toBeUndefined()
        run.status = await this.status(run)
        return expect(run.status.status, `${runId} lost its cancel`).toBe("cancelled")
      }
      for (const request of pending) await this.answer(run, request)
      await this.pause(100)
    }
  }

  private async use(run: Run): Promise<void> {
    const { error } = await this.ask(run, () => ({ op: "start", runId: run.runId }))
    expect(error, `${run.runId} refused to start`).toBeUndefined()
    await Promise.all([this.attend(run), this.read(run, run.given, true)])
  }

  /** Gives how many of the run's calls ended with an unknown outcome. */
  private async check(run: Run): Promise<number> {
    const { cancelAfter, given, runId } = run
    const paid = this.payments([run])
    const repeats = paid.filter((name, at) => paid.indexOf(name) !== at)
    expect(repeats, `${runId} repeated an unsafe call`).toEqual([])

    const stored: Array<StoredEvent> = []
    await this.read(run, stored, false)
    expect(stored, `${runId} no longer has the events that its reader was given`).toEqual(given)

    const status = await this.status(run)
    expect(status, `${runId} changed after its end`).toEqual(run.status)
    const end =
      cancelAfter === undefined
        ? { status: "completed", result: { text: `${runId} is done` } }
        : { status: "cancelled" }
    expect(status, `${runId} ended wrongly: ${JSON.stringify(status.error)}`).toMatchObject({ ...end, pending: [] })

    const finished = stored.filter((event) => event._tag === "ToolFinished")
    const unknown = finished.filter(({ error }) => error === "OutcomeUnknown").length
    if (cancelAfter !== undefined) {
      expect(paid, `${runId} paid without an approval`).not.toContain(`${runId}/last`)
      return unknown
    }
    const failed = finished.filter(({ error }) => error !== undefined && error !== "OutcomeUnknown")
    expect(failed, `${runId} has calls that failed`).toEqual([])
    // Only a call that was cut off may leave payments unmade: its own, or the two inside `confirm`.
    const excused = finished.reduce((sum, { error, name }) => sum + (!error ? 0 : name === "confirm" ? 2 : 1), 0)
    expect(paid.length, `${runId} left payments out: ${paid.join()}`).toBeGreaterThanOrEqual(paymentsPerRun - excused)
    if (!finished.some(({ error, name }) => error && name === "confirm")) {
      expect(JSON.stringify(status.result), `${runId} lost the answer to its question`).toContain(`yes to ${runId}`)
    }
    return unknown
  }

  /** Fails as soon as `work` does, or when it is stuck, with what the runners last logged. */
  private async guard<A>(work: Promise<A>): Promise<A> {
    const stuck = this.pause(stuckAfter).then(() => {
      const states = this.runs.map((run) => `${run.runId} ${run.status?.status} after ${run.given.length} events`)
      throw new Error(`The trial is stuck: ${states.join(", ")}`)
    })
    try {
      return await Promise.race([work, stuck])
    } catch (error) {
      this.runners().forEach(({ lastLogs }, at) => console.log(`Runner ${at} last logged:\n${lastLogs()}`))
      throw error
    } finally {
      this.isOver = true
    }
  }

  /**
   * Takes every run to its end while `faults` does its harm, then lets `afterwards` do more, and checks the runs.
   * It gives a line that says what was done.
   */
  perform(faults: () => Promise<void>, afterwards?: () => Promise<void>): Promise<string> {
    const whole = async () => {
      await Promise.all([faults(), ...this.runs.map((run) => this.use(run))])
      await afterwards?.()
      const unknown = await Promise.all(this.runs.map((run) => this.check(run)))
      const sum = (counts: Array<number>) => counts.reduce((total, count) => total + count, 0)
      const answers = sum(this.runs.map(({ answered }) => answered.size))
      return `${this.payments().length} payments, ${answers} answers, ${sum(unknown)} unknown outcomes`
    }
    return this.guard(whole())
  }
}
