/**
 * Makes names that providers accept, for tools and for the keys of a schema.
 */
import { createHash } from "node:crypto"

const maxLength = 64

interface Identifier {
  readonly name: string
  readonly identity: string
}

/** Keeps both ends: in `<agent>_<skill>` the end says the most. */
const shorten = (stem: string): string => (stem.length <= 55 ? stem : `${stem.slice(0, 24)}_${stem.slice(-30)}`)

const tally = (names: ReadonlyArray<string>): Map<string, number> => {
  const counts = new Map<string, number>()
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1)
  return counts
}

/**
 * Gives each entry a unique name of at most 64 characters, whatever the order of the entries. `clean` makes a name
 * legal and leaves a legal one alone. A name that is too long, not ASCII or wanted by several gets a hash of its identity.
 */
export const uniqueNames = (
  entries: ReadonlyArray<Identifier>,
  clean: (name: string) => string,
  fallback: string
): Array<string> => {
  const stems = entries.map(({ name }) => clean(name))
  const exact = tally(entries.map(({ name }) => name))
  const wanted = tally(stems)
  const names = entries.map(({ name }, index) => {
    const stem = stems[index] ?? ""
    if (stem === "" || stem.length > maxLength) return undefined
    if (stem === name) return exact.get(name) === 1 ? name : undefined
    return wanted.get(stem) === 1 && !/\P{ASCII}/u.test(name) ? stem : undefined
  })
  const taken = new Set(names)
  const attempts = new Map<string, number>()
  const hashed = entries.flatMap(({ name, identity }, index) =>
    names[index] === undefined ? [{ index, seed: JSON.stringify([identity, name]) }] : []
  )
  // Sorted, so that even a collision of hashes is settled the same way for every order of entries.
  for (const { index, seed } of hashed.sort((a, b) => (a.seed < b.seed ? -1 : a.seed > b.seed ? 1 : 0))) {
    const stem = shorten(stems[index]?.replace(/(?<!_)_+$/, "") || fallback)
    let name: string
    do {
      const attempt = attempts.get(seed) ?? 0
      attempts.set(seed, attempt + 1)
      name = `${stem}_${createHash("sha256").update(`${attempt}${seed}`).digest("hex").slice(0, 8)}`
    } while (taken.has(name))
    taken.add(name)
    names[index] = name
  }
  return names.map((name) => name ?? fallback)
}

/** Drops accents, so that `résumé` stays readable in ASCII. */
export const unaccent = (text: string): string => text.normalize("NFKD").replace(/\p{M}/gu, "")
