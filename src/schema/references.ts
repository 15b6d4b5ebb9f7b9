import { isRecord, type JsonSchema } from "./json.ts"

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
