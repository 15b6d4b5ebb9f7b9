/**
 * Text and figures as a terminal may be given them.
 */

/** Control characters other than line breaks and tabs, and overrides of the writing direction. */
export const controlCharacters: RegExp = /[^\P{Cc}\n\t]|[\u2028-\u202e\u2066-\u2069]/gu

const spell = (character: string): string => {
  const code = character.charCodeAt(0).toString(16)
  return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`
}

/** Spells out control characters and overrides of the writing direction. Line breaks and tabs stay. */
export const escapeControls = (text: string): string => text.replaceAll("\r\n", "\n").replace(controlCharacters, spell)

/** As `escapeControls`, with each run of white space made one space. */
export const oneLine = (text: string): string => escapeControls(text.replace(/\s+/g, " ").trim())

/** A cost has no symbol, since prices may be in any currency. */
export const formatCost = (cost: number): string =>
  cost.toLocaleString("en", cost < 1 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 })
