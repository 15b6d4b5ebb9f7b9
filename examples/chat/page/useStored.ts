import { type Dispatch, type SetStateAction, useLayoutEffect, useState } from "react"

/** State that outlives a reload of this tab. If it is `shared`, a new tab starts from the value that any tab last had. */
export const useStored = <A>(key: string, initial: A, { shared = false } = {}): [A, Dispatch<SetStateAction<A>>] => {
  const [value, setValue] = useState<A>(
    () => JSON.parse(sessionStorage.getItem(key) ?? localStorage.getItem(key) ?? "null") ?? initial
  )
  useLayoutEffect(() => {
    sessionStorage.setItem(key, JSON.stringify(value))
    if (shared) localStorage.setItem(key, JSON.stringify(value))
  }, [key, shared, value])
  return [value, setValue]
}
