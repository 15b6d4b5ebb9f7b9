// Compares the types that the API mentions but does not export with the list of those that are meant to be so.

/** `list` is the text of the file at `path`: names between spaces, and `#` comments. Two namesakes need two entries. */
export const unexportedFaults = (found: ReadonlyArray<string>, path: string, list: string): Array<string> => {
  const unmatched: Array<string> = list.replaceAll(/#.*/g, "").match(/\S+/g) ?? []
  const faults: Array<string> = []
  for (const name of found) {
    const at = unmatched.indexOf(name)
    if (at !== -1) unmatched.splice(at, 1)
    else
      faults.push(
        `${name} is in a public type, but users cannot import it. Export it, inline it, or add it to ${path}.`
      )
  }
  return [...faults, ...unmatched.map((name) => `${name} is now exported or gone. Remove it from ${path}.`)]
}
