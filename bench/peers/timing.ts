/** Repeats an operation for at least `millis`, and gives the microseconds that one took. */
const sample = async (operation: () => Promise<unknown>, millis: number): Promise<number> => {
  const start = performance.now()
  let count = 0
  do await operation()
  while (++count && performance.now() - start < millis)
  return ((performance.now() - start) * 1000) / count
}

/** Microseconds of wall time for one operation, once the compiler has had its time with it. */
export const steadily = async (operation: () => Promise<unknown>): Promise<number> => {
  await sample(operation, 1200)
  return sample(operation, 600)
}
