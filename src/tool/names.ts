import { unaccent, uniqueNames } from "../schema/identifiers.ts"

/**
 * One name per entry that every provider accepts. The names are unique and do not depend on the order of the entries.
 * A legal name that no other entry has stays as it is.
 */
export const legalNames = (ids: ReadonlyArray<{ readonly name: string; readonly identity: string }>): Array<string> =>
  uniqueNames(
    ids,
    (name) =>
      unaccent(name)
        .replace(/[^\w-]+/g, "_")
        .replace(/^(?=[\d-])/, "_"),
    "tool"
  )
