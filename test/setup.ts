import { mkdir, mkdtemp, rm } from "node:fs/promises"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import type { TestProject } from "vitest/node"

declare module "vitest" {
  interface ProvidedContext {
    /** This run's own folder for bundled programs. From there they can import the installed packages. */
    bundles: string
  }
}

// Vitest's reporter groups failures with `Map.groupBy`, which Node 20 lacks. This runs in the reporter's process only.
const addGroupBy = () => {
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

export const setup = async (project: TestProject) => {
  addGroupBy()
  const cache = fileURLToPath(new URL("../node_modules/.cache", import.meta.url))
  await mkdir(cache, { recursive: true })
  const bundles = await mkdtemp(join(cache, "bundles-"))
  project.provide("bundles", bundles)
  return () => rm(bundles, { recursive: true, force: true })
}
