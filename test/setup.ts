// Vitest's reporter groups failures with `Map.groupBy`, which Node 20 lacks. This runs in the reporter's process only.
export const setup = () => {
  if (Object.hasOwn(Map, "groupBy")) return
  Map.groupBy = <K, T>(items: Iterable<T>, keyOf: (item: T, index: number) => K) => {
    const groups = new Map<K, Array<T>>()
    Array.from(items).forEach((item, index) => {
      const key = keyOf(item, index)
      groups.set(key, [...(groups.get(key) ?? []), item])
    })
    return groups
  }
}
