/**
 * `troupe timeline`: draws an events file as one HTML file.
 */
import { readFile, stat, writeFile } from "node:fs/promises"
import { basename, format, parse } from "node:path"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import { decode } from "../../a2a/card/readCard.ts"
import { fileFault, Mistake } from "../failure.ts"
import { inert, inertJson } from "../text.ts"
import { page } from "../timeline/page.ts"
import { readEvents } from "../timeline/readEvents.ts"
import { rowsOf } from "../timeline/rows.ts"

export interface Options {
  readonly file: string
  /** By default `file`, with the extension `.html`. */
  readonly output?: string | undefined
  readonly json: boolean
}

const onDisk = <A>(what: string, mend: string, act: () => Promise<A>): Effect.Effect<A, Mistake> =>
  Effect.tryPromise({
    try: act,
    catch: (error) => new Mistake({ message: `Cannot ${what}: ${fileFault(error)}; ${mend}` })
  })

/** True also through a link, or another spelling of the path. */
const isSameFile = (first: string, second: string): Effect.Effect<boolean> =>
  Effect.tryPromise(() => Promise.all([stat(first, { bigint: true }), stat(second, { bigint: true })])).pipe(
    Effect.match({ onFailure: () => false, onSuccess: ([a, b]) => a.isFile() && a.dev === b.dev && a.ino === b.ino })
  )

const whereFrom = "give a file that troupe run --events wrote, with one JSON event a line"

export const timeline: (options: Options) => Effect.Effect<void, Mistake> = Effect.fnUntraced(function* ({
  file,
  output = format({ ...parse(file), base: "", ext: ".html" }),
  json
}: Options) {
  const { events, notices } = readEvents(yield* onDisk(`read ${file}`, whereFrom, () => readFile(file).then(decode)))
  if (events.length === 0) return yield* new Mistake({ message: `${file} holds no events; ${whereFrom}` })
  if (yield* isSameFile(file, output))
    return yield* new Mistake({ message: `The page would replace the events in ${file}; give -o another file` })

  const rows = rowsOf(events)
  const html = page({ title: basename(file), notices, rows })
  yield* onDisk(`write ${output}`, "give -o a file in a folder that you can write to", () => writeFile(output, html))

  if (json) return yield* Console.log(inertJson({ output, events: events.length, calls: rows.length, notices }))
  for (const notice of notices) yield* Console.error(notice)
  yield* Console.log(inert(output))
})
