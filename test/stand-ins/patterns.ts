/** A pattern's escapes, character classes, group openers and single characters. */
const tokensOf = (pattern: string): ReadonlyArray<string> =>
  pattern.match(/\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?(?:<[=!]|P[<=]|.)|./gsu) ?? []

export const hasLookaround = (pattern: string): boolean => tokensOf(pattern).some((token) => /^\(\?<?[=!]$/.test(token))

export const hasBackreferenceOrBoundary = (pattern: string): boolean =>
  tokensOf(pattern).some((token) => /^(\\[1-9kbB]|\(\?P=)$/.test(token))

const badEscape = /^\\(?![abBdDfnrsStvwWAZ]|x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8})[a-zA-Z]/

const classCompiles = (token: string): boolean => {
  const members = token.replace(/^\[\^?/, "").slice(0, -1)
  const ranges = members.matchAll(/(\\.|[^\\])(?:-(\\.|[^\\]))?/gs)
  return Array.from(ranges).every(
    ([, from = "", to]) =>
      !/\\[ABZ]/.test(from) && (to === undefined || ![from, to].some((end) => /\\[dsw]/i.test(end)))
  )
}

/** Approximates Python's `re.compile`: the JavaScript grammar, less what Python lacks, plus its own groups and flags. */
export const compilesInPython = (pattern: string): boolean => {
  const tokens = tokensOf(pattern.replace(/^\(\?[aimsux]+\)/, ""))
  const groups = tokens.filter((token) => token === "(" || token === "(?P<").length
  for (const escape of pattern.matchAll(/\\./gs)) if (badEscape.test(pattern.slice(escape.index))) return false
  for (const token of tokens) {
    if (token === "(?<" || token === "[") return false
    if (token.startsWith("[") && (/^\[\^?\]$/.test(token) || !classCompiles(token))) return false
    if (/^\\[1-9]$/.test(token) && Number(token[1]) > groups) return false
  }
  try {
    new RegExp(tokens.map((token) => (token === "(?P<" ? "(?<" : token === "(?P=" ? "(?:" : token)).join(""))
    return true
  } catch {
    return false
  }
}
