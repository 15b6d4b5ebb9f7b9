// The harness of every benchmark. Targets are ratios within one run, so they hold on any machine.
import { availableParallelism, cpus } from "node:os"

export interface Workload {
  /** One operation. It must throw if the work was not really done. */
  readonly run: () => Promise<unknown>
  /** Operations in one sample: enough to dwarf the clock's grain. Default: 1. */
  readonly repeat?: number
  /** What one operation's time is divided by, such as the steps of a run. Default: 1. */
  readonly units?: number
}

export interface Comparison {
  readonly name: string
  readonly baseline: Workload
  readonly subject: Workload
  /** The most that the subject may cost, in baselines. */
  readonly atMost: number
}

const warmUps = 2
const rounds = 9

/** Milliseconds of this process's CPU time for one operation, which other processes disturb less than wall time. */
const sample = async ({ repeat = 1, run, units = 1 }: Workload): Promise<number> => {
  const start = process.cpuUsage()
  for (let done = 0; done < repeat; done++) await run()
  const { system, user } = process.cpuUsage(start)
  return (system + user) / 1000 / repeat / units
}

const median = (values: ReadonlyArray<number>): number =>
  values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? Number.NaN

export const printMachine = (): void =>
  console.log(`Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}`)

/** Prints the medians of interleaved rounds, and makes the process exit with 1 if the target is missed. */
export const compare = async ({ atMost, baseline, name, subject }: Comparison): Promise<void> => {
  const sides = [baseline, subject].map((workload) => ({ workload, samples: new Array<number>() }))
  for (let round = -warmUps; round < rounds; round++) {
    // Each side goes first in turn, so that neither always collects the other's garbage.
    for (const { samples, workload } of round % 2 === 0 ? sides : sides.toReversed()) {
      const millis = await sample(workload)
      if (round >= 0) samples.push(millis)
    }
  }
  const [base = Number.NaN, cost = Number.NaN] = sides.map(({ samples }) => median(samples))
  const met = cost / base <= atMost
  const figures = `${base.toPrecision(3)} ms → ${cost.toPrecision(3)} ms, ${(cost / base).toFixed(2)}×`
  console.log(`${met ? "met   " : "MISSED"} ${name}: ${figures} (at most ${atMost}×)`)
  if (!met) process.exitCode = 1
}
