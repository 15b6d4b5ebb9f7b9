import { appendFileSync, readFileSync } from "node:fs"

/** Tools write the first three, and the test the rest. */
type Event = "began" | "acted" | "ticked" | "approved" | "cancelled"

/** A file that several processes append to, so the order of its lines is the order in which things happened. */
export const ledgerAt = (file: string) => ({
  file,
  write: (event: Event, job: string) => appendFileSync(file, `${event} ${job} ${process.pid}\n`),
  read: () =>
    readFileSync(file, { encoding: "utf8", flag: "a+" })
      .split("\n")
      .slice(0, -1)
      .map((line) => line.split(" "))
      .map(([event, job = "", pid]) => ({ event: event as Event, job, pid: Number(pid) })),
  /** The file that ends the held calls of a job's wave. A job's name starts with its wave and a dash. */
  releaseOf: (job: string) => `${file}.${job.split("-")[0]}`
})

export type Ledger = ReturnType<typeof ledgerAt>
