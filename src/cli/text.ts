/** Agents and models write most of what the command shows, and a terminal must not take any of it for an order. */

const orders = /[^\P{Cc}\n\t]|[\u2028-\u202e\u2066-\u2069]/gu

const spell = (character: string): string => {
  const code = character.charCodeAt(0).toString(16)
  return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`
}

/** Spells out control characters and overrides of the writing direction. Line breaks and tabs stay. */
export const inert = (text: string): string => text.replaceAll("\r\n", "\n").replace(orders, spell)

/** As `inert`, with each run of white space made one space. */
export const oneLine = (text: string): string => inert(text.replace(/\s+/g, " ").trim())

/** One line of JSON that reads back as `value`, with the same characters escaped. */
export const inertJson = (value: unknown): string =>
  JSON.stringify(value).replace(orders, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`)
