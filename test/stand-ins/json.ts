export type Json = Record<string, unknown>

export const isObject = (value: unknown): value is Json =>
  typeof value === "object" && value !== null && !Array.isArray(value)

export const objectOf = (value: unknown): Json => (isObject(value) ? value : {})

export const listOf = (value: unknown): ReadonlyArray<unknown> => (Array.isArray(value) ? value : [])

export const objectsOf = (value: unknown): ReadonlyArray<Json> => listOf(value).map(objectOf)

export const stringOf = (value: unknown): string => (typeof value === "string" ? value : "")

/** The text of message content, which every API takes as a string or as a list of parts. */
export const textOf = (content: unknown): string =>
  typeof content === "string"
    ? content
    : objectsOf(content)
        .flatMap((part) => (typeof part.text === "string" ? [part.text] : []))
        .join("\n")

/** Undefined when the text is not JSON. */
export const parseJson = (text: string): unknown => {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}
