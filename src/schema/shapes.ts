/**
 * Flattens a schema's combinators into shapes. A shape is a node with no `$ref`, `allOf`, `anyOf` or `oneOf` at its
 * top, and a value fits the schema only if it fits one of its shapes.
 */
import { allOf, anyOf, anything, type Document, kindOf, memoize, type Node, nothing, own, targetOf } from "./json.ts"

const maxShapes = 64

/** The types that a shape allows, or nothing if it names none. */
export const typesOf = (shape: Node): Array<string> | undefined => {
  const values = "const" in shape ? [shape.const] : shape.enum
  return shape.type ?? (values && [...new Set(values.map(kindOf))])
}

export const allows = (shape: Node, kind: string): boolean =>
  typesOf(shape)?.some((type) => type === kind || (type === "integer" && kind === "number")) ?? true

/** The schemas that a shape's undeclared keys may have. It is empty if the shape is closed or says nothing. */
export const extrasOf = (shape: Node): Array<Node> =>
  [...Object.values(shape.patternProperties ?? {}), shape.additionalProperties ?? nothing].filter(
    (node) => node !== nothing
  )

const present = <A>(values: ReadonlyArray<A | undefined>): Array<A> => values.filter((value) => value !== undefined)

const keysOf = (shapes: ReadonlyArray<Node>): Array<string> => [
  ...new Set(shapes.flatMap((shape) => Object.keys(shape.properties ?? {})))
]

/** A shape that accepts whatever both do, or none if their types exclude each other. */
const intersect = (a: Node, b: Node): Array<Node> => {
  const both: Node = { ...b, ...a }
  if (a.type && b.type) {
    const within = (type: string, list: ReadonlyArray<string> = []): boolean =>
      list.includes(type) || (type === "integer" && list.includes("number"))
    both.type = [...new Set([...a.type, ...b.type])].filter((type) => within(type, a.type) && within(type, b.type))
    if (both.type.length === 0) return []
  }
  if (a.required && b.required) both.required = [...new Set([...a.required, ...b.required])]
  if (a.properties && b.properties) {
    both.properties = Object.fromEntries(
      keysOf([a, b]).map((key) => {
        const nodes = present([own(a.properties, key), own(b.properties, key)])
        return [key, nodes.includes(nothing) ? nothing : allOf(nodes)]
      })
    )
  }
  if (a.patternProperties && b.patternProperties) {
    both.patternProperties = { ...b.patternProperties, ...a.patternProperties }
  }
  const tuple = [a, b].find((shape) => shape.prefixItems)
  if (tuple) both.items = tuple.items ?? anything
  else if (a.items && b.items) both.items = allOf([a.items, b.items])
  return [both]
}

/** Merges alternative shapes into one. A key that only some of them declare must fit what those declare for it. */
export const unite = (shapes: ReadonlyArray<Node>): Node => {
  const [first] = shapes
  if (first === undefined || shapes.length === 1) return first ?? anything
  const united: Node = {}
  const types = shapes.map(typesOf)
  if (!types.includes(undefined)) united.type = [...new Set(present(types).flat())]
  const objects = shapes.filter((shape) => allows(shape, "object"))
  if (objects.some((shape) => shape.properties)) {
    const choices = (shape: Node, key: string): Array<Node> => {
      const declared = own(shape.properties, key)
      if (declared) return declared === nothing ? [] : [declared]
      return shape.required?.includes(key) ? [anything] : extrasOf(shape)
    }
    united.properties = Object.fromEntries(
      keysOf(objects).map((key) => [key, anyOf(objects.flatMap((shape) => choices(shape, key)))])
    )
  }
  const required = objects[0]?.required?.filter((key) => objects.every((shape) => shape.required?.includes(key)))
  if (required?.length) united.required = required
  const isOpen = (shape: Node): boolean =>
    extrasOf(shape).length > 0 ||
    (!shape.properties && !shape.additionalProperties) ||
    (shape.required ?? []).some((key) => !own(united.properties, key))
  if (objects.some(isOpen)) united.additionalProperties = anything
  else if (objects.every((shape) => shape.additionalProperties === nothing)) united.additionalProperties = nothing
  const arrays = shapes.filter((shape) => allows(shape, "array"))
  if (arrays.some((shape) => shape.items ?? shape.prefixItems)) {
    united.items = anyOf(arrays.flatMap((shape) => [...(shape.prefixItems ?? []), shape.items ?? anything]))
  }
  return united
}

const shapesIn = memoize((document: Document) => {
  const bounded = (shapes: ReadonlyArray<Node>): ReadonlyArray<Node> =>
    shapes.length > maxShapes ? [unite(shapes)] : shapes
  const expand: (node: Node) => ReadonlyArray<Node> = memoize((node) => {
    if (node === nothing) return []
    const { $ref: _, allOf = [], anyOf, oneOf, ...plain } = node
    const factors = [
      ...present([targetOf(document, node), ...allOf]).map(expand),
      ...present([anyOf, oneOf]).map((members) => bounded(members.flatMap(expand)))
    ]
    return factors.reduce<ReadonlyArray<Node>>(
      (shapes, factor) => bounded(shapes.flatMap((a) => factor.flatMap((b) => intersect(a, b)))),
      [plain]
    )
  })
  return expand
})

/**
 * The shapes of a node. Together they may accept more than the node does. Past 64 they are merged into one, so that
 * nested choices cannot multiply.
 */
export const shapesOf = (document: Document, node: Node): ReadonlyArray<Node> => shapesIn(document)(node)
