import { expect, it } from "vitest"
import { launch } from "../launch.ts"
import { diceOf, seeds } from "./chaos/dice.ts"
import { asRunner } from "./chaos/process.ts"
import { Trial, trialTimeout } from "./chaos/trial.ts"
import { scratchFile } from "./kit.ts"

it.for(seeds(2))(
  "repeats no unsafe call, loses no write and ends every run, through kills and another process's locks (seed %d)",
  { timeout: trialTimeout },
  async (seed, { annotate }) => {
    const dice = diceOf(`sqlite ${seed}`)
    const [filename, log] = [scratchFile(), scratchFile("payments")]
    const start = async () => {
      const started = asRunner(await launch("test/durable/chaos/runner.ts", [log, filename]))
      await started.printed(/(ready)/)
      return started
    }
    let runner = await start()
    const killAndRestart = async () => {
      await runner.kill()
      runner = await start()
    }
    const taker = await launch("test/durable/chaos/lockTaker.ts", [filename, `locks ${seed}`])
    await taker.printed(/(locked)/)

    const trial = new Trial({ name: `seed${seed}`, runs: 4, log, runners: () => [runner] })
    const moments = [dice.between(0, 30), dice.between(30, 60), dice.between(60, 90)]
    const kills = async () => {
      for (const percent of moments) {
        await trial.progress(percent)
        await trial.pause(dice.between(0, 40))
        await killAndRestart()
      }
    }
    // The checks go through a new process, which knows only what was committed.
    const done = await trial.perform(kills, killAndRestart)

    taker.child.kill("SIGKILL")
    const { stderr, stdout } = await taker.ended
    expect(taker.child.signalCode, stderr).toBe("SIGKILL")
    await annotate(`Kills at ${moments.join(", ")} %; ${stdout.match(/locked/g)?.length} locks; ${done}`)
  }
)
