// Each delta of these benchmarks says when the model emitted it, by a clock that all processes share.
const now = (): number => Number(process.hrtime.bigint()) / 1e6

export const stamp = (): string => `<${now().toFixed(2)}>`

/** How many milliseconds ago each delta in `text` was emitted. */
export const delaysIn = (text: string): Array<number> =>
  Array.from(text.matchAll(/<([\d.]+)>/g), ([, emitted]) => now() - Number(emitted))
