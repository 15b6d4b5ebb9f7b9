/** One thing that is wrong with a declaration. */
export interface Fault {
  readonly id: string
  readonly message: string
}

export const describeFaults = (faults: ReadonlyArray<Fault>): string =>
  `The catalog has ${faults.length === 1 ? "a fault" : `${faults.length} faults`}:` +
  faults.map(({ id, message }) => `\n  - ${JSON.stringify(id)}: ${message}`).join("")

/** Builds something that collects its faults, and throws them together as one `TypeError` with a `faults` list. */
export const orThrow = <A>(build: (faults: Array<Fault>) => A): A => {
  const faults: Array<Fault> = []
  const built = build(faults)
  if (faults.length > 0) throw Object.assign(new TypeError(describeFaults(faults)), { faults })
  return built
}

/** Edits between two ids, where swapping neighbours counts as one. */
const distance = (a: string, b: string): number => {
  let before: Array<number> = []
  let last = Array.from({ length: b.length + 1 }, (_, j) => j)
  for (let i = 1; i <= a.length; i++) {
    const row = [i]
    for (let j = 1; j <= b.length; j++) {
      const swapped = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1]
      const kept = (last[j - 1] ?? 0) + (a[i - 1] === b[j - 1] ? 0 : 1)
      row[j] = Math.min(kept, (last[j] ?? 0) + 1, (row[j - 1] ?? 0) + 1, swapped ? (before[j - 2] ?? 0) + 1 : kept)
    }
    before = last
    last = row
  }
  return last[b.length] ?? 0
}

/** A hint to add to a message about an unknown id: the nearest known one, or else a few that exist. */
export const hint = (id: unknown, known: Iterable<string>): string => {
  const ids = [...known]
  const wanted = String(id).toLowerCase()
  let allowed = Math.min(3, Math.max(1, Math.floor(wanted.length / 3)))
  let nearest: string | undefined
  for (const candidate of ids) {
    if (Math.abs(candidate.length - wanted.length) > allowed) continue
    const edits = distance(wanted, candidate.toLowerCase())
    if (edits <= allowed) [nearest, allowed] = [candidate, edits - 1]
  }
  if (nearest !== undefined) return `; did you mean ${JSON.stringify(nearest)}?`
  return ids.length === 0 ? "" : ` (known: ${ids.slice(0, 10).join(", ")}${ids.length > 10 ? ", …" : ""})`
}
