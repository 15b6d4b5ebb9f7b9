/**
 * Waits that take no time on the clock, and input schemas that take that long to validate.
 */
import { Effect, Schema, SchemaGetter } from "effect"
import type { Delay } from "./plan.ts"

export const pause = ({ count, unit }: Delay): Effect.Effect<void> =>
  unit === "turns"
    ? Effect.replicateEffect(Effect.yieldNow, count, { discard: true })
    : Effect.promise(() => ticks(count))

const ticks = async (count: number) => {
  for (let tick = 0; tick < count; tick++) await Promise.resolve()
}

const Input = Schema.Struct({ message: Schema.String, amount: Schema.Finite })
export type Input = typeof Input.Type

export const inputFor = (ticket: string): Input => ({ message: ticket, amount: 5 })

const jsonSchema = Schema.toJsonSchemaDocument(Input).schema
const decode = Schema.decodeUnknownSync(Input)

const slowEffectSchema = (delay: Delay) =>
  Input.pipe(
    Schema.decode({
      decode: SchemaGetter.checkEffect(() => Effect.as(pause(delay), true)),
      encode: SchemaGetter.passthrough()
    })
  )

const slowStandardSchema = ({ count }: Delay) => ({
  "~standard": {
    vendor: "simulation",
    validate: async (value: unknown) => (await ticks(count), { value: decode(value) }),
    jsonSchema: { input: () => jsonSchema }
  }
})

type InputSchema = typeof Input | ReturnType<typeof slowEffectSchema | typeof slowStandardSchema>

/** A schema is compiled once for each object, so all seeds share them. */
const made = new Map<string, InputSchema>()

export const inputSchemaOf = (delay: Delay | undefined): InputSchema => {
  if (delay === undefined) return Input
  const name = `${delay.count} ${delay.unit}`
  if (!made.has(name)) made.set(name, delay.unit === "turns" ? slowEffectSchema(delay) : slowStandardSchema(delay))
  return made.get(name)!
}
