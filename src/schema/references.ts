/**
 * Resolves a schema's `$ref`s, and removes those that would keep a validator from ending.
 */
import { isRecord, type JsonSchema, maxDepth, type Node } from "./json.ts"

const rootBase = "schema://local/root"
const data = new Set(["const", "enum", "default", "examples", "example"])
const maps = new Set(["properties", "patternProperties", "$defs", "definitions"])

const absolute = (reference: string, base: string): string =>
  URL.canParse(reference, base) ? new URL(reference, base).href.replace(/#$/, "") : reference

const decode = (text: string): string => {
  try {
    return decodeURIComponent(text)
  } catch {
    return text
  }
}

/** Finds what a `$ref` points at, by pointer, `$id` or anchor. It looks only inside `root` and never fetches. */
export const resolver = (root: JsonSchema): ((reference: string, from: object) => unknown) => {
  const bases = new Map<object, string>()
  const named = new Map<string, unknown>([[rootBase, root]])
  const pending: Array<readonly [unknown, string, boolean]> = [[root, rootBase, false]]
  for (const [value, outer, isMap] of pending) {
    if (typeof value !== "object" || value === null || bases.has(value)) continue
    let base = outer
    if (isRecord(value) && !isMap) {
      const id = value.$id ?? value.id
      if (typeof id === "string") {
        const uri = absolute(id, outer)
        if (!named.has(uri)) named.set(uri, value)
        if (!uri.includes("#")) base = uri
      }
      for (const anchor of [value.$anchor, value.$dynamicAnchor]) {
        if (typeof anchor === "string") named.set(`${base}#${anchor}`, value)
      }
    }
    bases.set(value, base)
    for (const [key, child] of Object.entries(value)) {
      if (isMap || !data.has(key)) pending.push([child, base, !isMap && maps.has(key)])
    }
  }

  return (reference, from) => {
    const base = bases.get(from) ?? rootBase
    const [address = "", ...rest] = reference.split("#")
    const fragment = decode(rest.join("#"))
    const uri = address === "" ? base : absolute(address, base)
    if (fragment !== "" && !fragment.startsWith("/")) return named.get(`${uri}#${fragment}`)
    const follow = (start: unknown): unknown =>
      fragment
        .split("/")
        .slice(1)
        .map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"))
        .reduce<unknown>(
          (at, step) =>
            typeof at === "object" && at !== null && Object.hasOwn(at, step) ? Reflect.get(at, step) : undefined,
          start
        )
    // Generators often put an `id` on a part and still point from the top.
    return follow(named.get(uri)) ?? (address === "" ? follow(root) : undefined)
  }
}

const maxChecks = 200_000

/** What validating one value against a node takes: how deep its subschemas go, and how many are checked. */
interface Cost {
  readonly height: number
  readonly checks: number
}

const endless: Cost = { height: Infinity, checks: Infinity }

/**
 * Removes each `$ref` that loops, or fans out too far, without ever descending into the value, as in `A = { allOf: [A]
 * }`. Recursion through `properties` or `items` is left alone. Returns whether it removed any.
 */
export const cutRefCycles = (definitions: ReadonlyMap<string, Node>): boolean => {
  const costs = new Map<Node, Cost>()
  let cut = false
  const costOf = (node: Node, depth: number): Cost => {
    const known = costs.get(node)
    if (known) return known
    costs.set(node, endless)
    const { allOf, anyOf, oneOf, not, dependentSchemas = {} } = node
    const below = [allOf, anyOf, oneOf, not, node.if, node.then, node.else, Object.values(dependentSchemas)]
      .flat()
      .flatMap((child) => (child ? costOf(child, depth + 1) : []))
    const target = node.$ref === undefined ? undefined : definitions.get(node.$ref)
    if (target) {
      const cost = depth > maxDepth ? endless : costOf(target, depth + 1)
      if (cost.height <= maxDepth && cost.checks <= maxChecks) below.push(cost)
      else {
        delete node.$ref
        cut = true
      }
    }
    const cost = {
      height: below.reduce((tallest, { height }) => Math.max(tallest, height), 0) + 1,
      checks: below.reduce((sum, { checks }) => sum + checks, 1)
    }
    costs.set(node, cost)
    return cost
  }
  for (const node of definitions.values()) costOf(node, 0)
  return cut
}
