/** Why an API refuses a request. */
export interface Fault {
  readonly message: string
  readonly param?: string
  readonly code?: string
  /** Defaults to 400. */
  readonly status?: number
}

export interface RuleOptions {
  /** Also refuse what the real API is only suspected of refusing. Defaults to true. */
  readonly pedantic?: boolean | undefined
}

/** The first complaint that `check` has about any item. */
export const firstOf = <A, B>(
  items: ReadonlyArray<A>,
  check: (item: A, index: number) => B | undefined
): B | undefined => {
  for (const [index, item] of items.entries()) {
    const found = check(item, index)
    if (found !== undefined) return found
  }
  return undefined
}

export const missing = (param: string): Fault => ({
  message: `Missing required parameter: '${param}'.`,
  param,
  code: "missing_required_parameter"
})

export const unknownParameter = (param: string): Fault => ({
  message: `Unknown parameter: '${param}'.`,
  param,
  code: "unknown_parameter"
})

export const wrongType = (param: string, expected: string): Fault => ({
  message: `Invalid type for '${param}': expected ${expected}.`,
  param,
  code: "invalid_type"
})

export const emptyArray = (param: string): Fault => ({
  message: `Invalid '${param}': empty array. Expected an array with minimum length 1, but got an empty array instead.`,
  param,
  code: "empty_array"
})

/** OpenAI's complaint about a value that should be a string of 1 to `max` characters. */
export const stringFault = (param: string, value: unknown, max: number): Fault | undefined => {
  if (value === undefined) return missing(param)
  if (typeof value !== "string") return wrongType(param, "a string")
  if (value === "") return { message: `Invalid '${param}': empty string.`, param, code: "empty_string" }
  if (value.length <= max || Array.from(value).length <= max) return undefined
  return {
    message: `Invalid '${param}': string too long. Expected a string with maximum length ${max}, but got a string with length ${Array.from(value).length} instead.`,
    param,
    code: "string_above_max_length"
  }
}

/** OpenAI's complaint about a function name. */
export const nameFault = (param: string, name: unknown, max: number): Fault | undefined =>
  stringFault(param, name, max) ??
  (/^[a-zA-Z0-9_-]+$/.test(String(name))
    ? undefined
    : {
        message: `Invalid '${param}': string does not match pattern. Expected a string that matches the pattern '^[a-zA-Z0-9_-]+$'.`,
        param,
        code: "invalid_value"
      })
