/**
 * The regular expressions in schemas: respelling those written for other languages, and telling which are portable and
 * which are fast.
 */
const compiles = (source: string): boolean => {
  try {
    return new RegExp(source, "u").unicode
  } catch {
    return false
  }
}

const token = /\\[pPu]\{[^}]{1,64}\}|\\[^]|\[(?:\\[^]|[^\\\]])*\]|\{\d+(?:,\d*)?\}|\(\?P<|[^]/gu
const maxLength = 10_000

const respellEscape = (escape: string): string =>
  /^\\[^\dA-Za-z^$\\.*+?()[\]{}|/]$/u.test(escape) ? `\\u{${escape.codePointAt(1)?.toString(16)}}` : escape

const respell = (part: string): string => {
  if (part === "(?P<") return "(?<"
  if (part === "\\A") return "^"
  if (part === "\\Z" || part === "\\z") return "$"
  if (part === "{" || part === "}" || part === "]") return `\\${part}`
  if (!part.startsWith("[")) return respellEscape(part)
  // Beside a class such as \w, a dash is itself and not a range.
  return part.replace(/-?\\[dswDSW]-?|\\[^]/gu, (text) =>
    /\\[dsw]/i.test(text) ? text.replaceAll("-", "\\-") : respellEscape(text)
  )
}

/** The pattern as JavaScript's `u` flag needs it spelt, or nothing if JavaScript cannot run it. */
export const unicodePattern = (source: string): string | undefined => {
  if (source.length > maxLength) return undefined
  if (compiles(source)) return source
  const respelt = source.replace(token, respell)
  return compiles(respelt) ? respelt : undefined
}

/** Whether Python's `re` and every provider's grammar read the pattern as JavaScript does. */
export const isPortablePattern = (source: string): boolean =>
  source.isWellFormed() && !/\(\?(?!:)|\\[pPkcbB1-9]|\\u\{|\[\^?\]/.test(source)

/** Whether matching surely takes linear time: no groups or choices, and at most one repetition, after an anchor. */
export const isLinearPattern = (source: string): boolean => {
  const parts = source.match(token) ?? []
  if (parts.some((part) => part === "(" || part === "|")) return false
  const repetitions = parts.filter((part) => /^(?:[*+?]|\{\d+,\d*\}|\{\d{3,}\})$/.test(part)).length
  return repetitions === 0 || (repetitions === 1 && parts[0] === "^")
}
