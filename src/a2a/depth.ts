import * as Predicate from "effect/Predicate"

/** Whether a value's arrays and objects nest past `limit`. It goes level by level, so no depth overflows the stack. */
export const nestsDeeperThan = (limit: number, value: unknown): boolean => {
  let level: Array<object> = Predicate.isObjectKeyword(value) ? [value] : []
  for (let depth = 1; level.length > 0; depth++) {
    if (depth > limit) return true
    const below: Array<object> = []
    for (const node of level) {
      for (const child of Object.values(node)) if (Predicate.isObjectKeyword(child)) below.push(child)
    }
    level = below
  }
  return false
}
