/**
 * Writes GGUF version 3, the format of llama.cpp's model files: typed fields, a list of tensors, and then their data.
 */
const bytesOf = ({ buffer }: { buffer: ArrayBufferLike }): Buffer => Buffer.from(buffer)
const u32 = (value: number) => bytesOf(Uint32Array.of(value))
const u64 = (value: number) => bytesOf(BigUint64Array.of(BigInt(value)))
const string = (value: string) => Buffer.concat([u64(Buffer.byteLength(value)), Buffer.from(value)])

/** A field's value, after the code of its type. */
export type Value = Buffer

interface Type<A> {
  readonly one: (value: A) => Value
  readonly list: (values: ReadonlyArray<A>) => Value
}

const listCode = 9

const type = <A>(code: number, write: (value: A) => Buffer): Type<A> => ({
  one: (value) => Buffer.concat([u32(code), write(value)]),
  list: (values) => Buffer.concat([u32(listCode), u32(code), u64(values.length), ...values.map(write)])
})

export const Uint = type(4, u32)
export const Int = type(5, (value: number) => bytesOf(Int32Array.of(value)))
export const Float = type(6, (value: number) => bytesOf(Float32Array.of(value)))
export const Bool = type(7, (value: boolean) => Buffer.of(Number(value)))
export const Text = type(8, string)

export interface Tensor {
  /** The length of a row comes first. */
  readonly shape: ReadonlyArray<number>
  readonly data: Float32Array
}

const alignment = 32
const float32Tensor = 0

const padded = (bytes: Buffer) => Buffer.concat([bytes, Buffer.alloc(-bytes.length & (alignment - 1))])

export const toGguf = (fields: Record<string, Value>, tensors: Record<string, Tensor>): Buffer => {
  const head = [Buffer.from("GGUF"), u32(3), u64(Object.keys(tensors).length), u64(Object.keys(fields).length)]
  for (const [key, value] of Object.entries(fields)) head.push(string(key), value)

  const body: Array<Buffer> = []
  let offset = 0
  for (const [name, { data, shape }] of Object.entries(tensors)) {
    head.push(string(name), u32(shape.length), ...shape.map(u64), u32(float32Tensor), u64(offset))
    const bytes = padded(bytesOf(data))
    body.push(bytes)
    offset += bytes.length
  }
  return Buffer.concat([padded(Buffer.concat(head)), ...body])
}
