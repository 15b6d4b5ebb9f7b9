import { expect, it } from "vitest"
import { diceOf, seeds } from "../durable/chaos/dice.ts"
import { asRunner } from "../durable/chaos/process.ts"
import { Trial, trialTimeout } from "../durable/chaos/trial.ts"
import { scratchFile } from "../durable/kit.ts"
import { launch } from "../launch.ts"
import { dropConnections, freePort, ownServer, sharing } from "./kit.ts"

const trials = seeds(4)

/** A runner that is away for this long has lost its runs to the others, since its locks last 10 seconds. */
const pastTakeover = 12_000

it(
  `repeats no unsafe call, loses no write and ends every run, in ${trials.length} trials of kills, freezes and outages`,
  { timeout: trials.length * trialTimeout },
  async () => {
    const [{ restart, url }, log] = [await ownServer(), scratchFile("payments")]
    const start = async (port: number) => {
      const runner = asRunner(await launch("test/cluster/chaosRunner.ts", [log, url, String(port)]))
      await runner.printed(/(ready)/)
      return { ...runner, port }
    }
    const runners = await Promise.all([0, 1, 2].map(async () => start(await freePort())))
    await sharing(url, runners.length)

    for (const seed of trials) {
      const dice = diceOf(`postgres ${seed}`)
      const trial = new Trial({ name: `seed${seed}`, runs: 6, log, runners: () => runners })
      const history: Array<string> = []

      /** Most absences are short. A long one lets the others take over, and ends early if they finish every run. */
      const absence = async () => {
        const millis = dice.between(1, 5) === 1 ? pastTakeover : dice.between(0, 1500)
        history.push(`for up to ${millis} ms`)
        for (const until = Date.now() + millis; Date.now() < until && !trial.hasEnded();) await trial.pause(10)
      }
      const faults: ReadonlyArray<(at: number) => Promise<unknown>> = [
        async (at) => {
          history.push(`kill runner ${at}`)
          await runners[at]!.kill()
          await absence()
          runners[at] = await start(runners[at]!.port)
        },
        async (at) => {
          history.push(`freeze runner ${at}`)
          runners[at]!.freeze()
          await absence()
          runners[at]!.thaw()
        },
        () => {
          history.push("drop the connections")
          return dropConnections(url)
        },
        () => {
          const mode = dice.pick(["fast", "immediate"] as const)
          history.push(`restart the database (${mode})`)
          return restart(mode)
        }
      ]
      // The first fault goes by turns, so that any four trials in a row have every kind.
      const plan = [
        { percent: dice.between(1, 45), fault: faults.at(seed % faults.length)! },
        { percent: dice.between(45, 90), fault: dice.pick(faults) }
      ]
      const harm = async () => {
        for (const { fault, percent } of plan) {
          await trial.progress(percent)
          await trial.pause(dice.between(0, 40))
          history.push(`| at ${percent} %`)
          await fault(dice.between(0, runners.length - 1))
        }
      }

      const began = Date.now()
      try {
        const done = await trial.perform(harm)
        expect(runners.map(({ isUp, lastLogs }) => isUp() || lastLogs())).toEqual([true, true, true])
        process.stdout.write(`Seed ${seed} ${history.join(" ")} | ${done}, ${Date.now() - began} ms\n`)
      } catch (cause) {
        throw new Error(`Failed with CHAOS_SEED=${seed} ${history.join(" ")}`, { cause })
      }
    }
  }
)
