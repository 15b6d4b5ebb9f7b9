import type { JsonSchema } from "../../src/schema/compile.ts"

/** An optional key that a sample leaves out. */
export class Absent {
  readonly nullable: boolean
  constructor(nullable: boolean) {
    this.nullable = nullable
  }
}

export interface Generated {
  readonly schema: JsonSchema
  readonly nullable?: boolean
  readonly sample: () => unknown
}

const keys = ["id", "name", "input", "page[size]", "page_size_", "$top", "due date", "城市", "k".repeat(70), "type"]

/** A schema in mixed dialects, with a source of values that are valid against it. */
export const generate = (seed: number): Generated => {
  let state = Math.imul(seed + 1, 2654435761)
  const below = (limit: number) => {
    state = (Math.imul(state, 1664525) + 1013904223) | 0
    return Math.floor(((state >>> 0) / 2 ** 32) * limit)
  }
  const pick = <A>(list: ReadonlyArray<A>): A => list[below(list.length)]!
  const some = <A>(limit: number, make: () => A) => Array.from({ length: below(limit + 1) }, make)
  const of = (schema: JsonSchema, ...values: Array<unknown>): Generated => ({
    schema,
    nullable: values.includes(null),
    sample: () => pick(values)
  })
  const home = pick(["$defs", "definitions"])
  const definitions: Record<string, JsonSchema> = {}
  let names = 0

  const typed = [
    of({ type: "string", minLength: 1, description: "Text \ud800" }, "a", '{"v":1}', "[1]"),
    of({ type: "string", pattern: "^(?!-)[a-z-]+$" }, "fix-it"),
    of({ type: "string", pattern: "^\\p{L}+$" }, "Zoë"),
    of({ type: "string", pattern: "^[\\w-.\\_]+\\:$" }, "a_b-c:"),
    of({ type: "string", format: "path" }, "/a"),
    of({ type: "string", format: "date" }, "2024-02-29"),
    of({ type: "integer", format: "int64", "x-unit": "kB", default: 1 }, 0, 7),
    of({ type: "number", minimum: 0, exclusiveMinimum: true, maximum: 1, exclusiveMaximum: false }, 0.5, 1),
    of({ type: "boolean" }, true, false),
    of({ enum: ["slow", "fast", 3] }, "slow", 3),
    of({ type: "string", enum: ["a"], nullable: true }, "a", null),
    of({ type: ["integer", "null"] }, 1, null)
  ]
  const free = [
    of({}, null, 1, { a: null }),
    of({ $ref: "#/components/schemas/Gone" }, null, { total: 2 }),
    of({ type: "array" }, [], [1, null, {}]),
    of({ type: "object", properties: null, required: null }, {}, { a: null }),
    of({ enum: [{ "on day": 1 }, [1]] }, { "on day": 1 }, [1])
  ]

  const object = (depth: number, names = [...new Set([pick(keys), ...some(3, () => pick(keys))])], close = true) => {
    const fields = names.map((key) => ({ key, value: any(depth - 1), required: below(2) === 0 }))
    return {
      schema: {
        type: "object",
        properties: Object.fromEntries(fields.map(({ key, value }) => [key, value.schema])),
        required: fields.filter(({ required }) => required).map(({ key }) => key),
        ...(close && below(2) === 0 && { additionalProperties: false })
      },
      sample: () =>
        Object.fromEntries(
          fields.map(({ key, value, required }) => [
            key,
            required || below(2) === 0 ? value.sample() : new Absent(value.nullable === true)
          ])
        )
    }
  }

  const tagged = (depth: number): Generated => {
    const choices = ["box", "circle", "line"].map((kind) => {
      const { schema, sample } = object(depth)
      const properties = { ...schema.properties, kind: { const: kind } }
      return refer({
        schema: { ...schema, properties, required: [...schema.required, "kind"] },
        sample: () => ({ ...sample(), kind })
      })
    })
    return {
      schema: { [pick(["oneOf", "anyOf"])]: choices.map((c) => c.schema) },
      sample: () => pick(choices).sample()
    }
  }

  const inherited = (depth: number): Generated => {
    const base = object(depth, ["base", "$top"], false)
    const rest = object(depth, ["name", "城市"], false)
    return {
      schema: { allOf: [refer(base).schema, rest.schema] },
      sample: () => ({ ...base.sample(), ...rest.sample() })
    }
  }

  const refer = (target: Generated): Generated => {
    const name = `T ${names++}/x`
    definitions[name] = target.schema
    const $ref = `#/${home}/${encodeURIComponent(name.replace("/", "~1"))}`
    return { ...target, schema: pick([{ $ref }, { $ref, description: "Shared" }, { allOf: [{ $ref }] }]) }
  }

  const tree = (depth: number, $ref: string): Generated => {
    const { schema, sample } = object(depth)
    const grow = (height: number): unknown => ({
      ...sample(),
      kids: height === 0 ? new Absent(false) : some(2, () => grow(height - 1))
    })
    const properties = { ...schema.properties, kids: { type: "array", items: { $ref } } }
    return { schema: { ...schema, properties }, sample: () => grow(2) }
  }

  const composites: ReadonlyArray<(depth: number) => Generated> = [
    object,
    object,
    tagged,
    inherited,
    (depth) => refer(any(depth - 1)),
    (depth) => {
      const name = `Tree${names++}`
      const { schema, sample } = tree(depth, `#/${home}/${name}`)
      definitions[name] = schema
      return { schema: { $ref: `#/${home}/${name}` }, sample }
    },
    (depth) => {
      const item = any(depth - 1)
      return { schema: { type: "array", items: item.schema, maxItems: 3 }, sample: () => some(2, item.sample) }
    },
    (depth) => {
      const members = [any(depth - 1), any(depth - 1)]
      const list = members.map(({ schema }) => schema)
      const form = pick([
        { prefixItems: list, maxItems: 2 },
        { items: list, additionalItems: false }
      ])
      return { schema: { type: "array", ...form }, sample: () => members.map(({ sample }) => sample()) }
    },
    (depth) => {
      const value = any(depth - 1)
      const form = pick([
        { additionalProperties: value.schema },
        { patternProperties: { "^x ": value.schema }, additionalProperties: false }
      ])
      return { schema: { type: "object", ...form }, sample: () => ({ "x y": value.sample() }) }
    },
    (depth) => {
      const inner = any(depth - 1)
      const schema = pick([{ anyOf: [inner.schema, { type: "null" }] }, { allOf: [inner.schema], nullable: true }])
      return { schema, nullable: true, sample: () => (below(3) === 0 ? null : inner.sample()) }
    }
  ]

  const any = (depth: number): Generated =>
    depth > 0 && below(2) === 0 ? pick(composites)(depth) : pick(below(15) === 0 ? free : typed)

  const notNullable = (): Generated => {
    const root = any(3)
    return root.nullable ? notNullable() : root
  }
  const root = pick([object, object, tagged, inherited, notNullable, (depth: number) => tree(depth, "#")])(3)
  return { schema: { ...root.schema, [home]: definitions }, sample: root.sample }
}
