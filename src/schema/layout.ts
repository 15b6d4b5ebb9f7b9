/**
 * Decides how a schema's values are sent to and from a model. Providers take only an object at the root, and only some
 * characters in a key, so another root is wrapped and such keys get aliases.
 */
import { unaccent, uniqueNames } from "./identifiers.ts"
import { type Document, type JsonSchema, memoize, type Node } from "./json.ts"
import { normalize } from "./normalize.ts"
import { allows, shapesOf, typesOf, unite } from "./shapes.ts"

/** The key of the wrapper object: for a schema of strings, the model sends `{ "input": "…" }`. */
export const wrapperKey = "input"

/** How a schema's values are laid out on the wire. Every format and the reader of arguments share it. */
export interface Layout {
  readonly document: Document
  /** Whether the value is sent under `wrapperKey`. */
  readonly wrapped: boolean
  /** The object that the model is asked for. */
  readonly root: Node
  /** Wire names by original key, and the reverse, for the keys that some provider refuses. */
  readonly aliases: ReadonlyMap<string, string>
  readonly originals: ReadonlyMap<string, string>
}

const isObjectShape = (shape: Node): boolean =>
  typesOf(shape)?.every((type) => type === "object" || type === "null") ??
  (shape.properties !== undefined || (shape.items ?? shape.prefixItems) === undefined)

/** One object for a root that is a choice of objects, with a hint that lists each choice's required keys. */
const flatten = (root: Node, shapes: ReadonlyArray<Node>): Node => {
  const choices = shapes.map(({ required = [] }) => required.join(" + "))
  const hint =
    shapes.length > 1 && !choices.includes("") && new Set(choices).size > 1
      ? `Give one of these sets of keys: ${[...new Set(choices)].join(" | ")}.`
      : undefined
  const united = unite(shapes)
  const description = [root.description ?? united.description, hint].filter(Boolean).join(" ")
  return { ...united, type: ["object"], ...(description !== "" && { description }) }
}

export const layoutOf: (schema: JsonSchema) => Layout = memoize((schema) => {
  const document = normalize(schema)
  const shapes = shapesOf(document, document.root)
  const objects = shapes.filter((shape) => allows(shape, "object"))
  const wrapped = shapes.length > 0 && (objects.length === 0 || !shapes.every(isObjectShape))
  const keys = [...document.keys]
  const names = uniqueNames(
    keys.map((name) => ({ name, identity: name })),
    (key) => unaccent(key).replace(/[^\w.-]+/g, "_"),
    "key"
  )
  const renamed = keys.map((key, index) => [key, names[index] ?? key] as const).filter(([key, name]) => key !== name)
  return {
    document,
    wrapped,
    root: wrapped
      ? { type: ["object"], properties: { [wrapperKey]: document.root }, required: [wrapperKey] }
      : flatten(document.root, objects),
    aliases: new Map(renamed),
    originals: new Map(renamed.map(([key, name]) => [name, key]))
  }
})
