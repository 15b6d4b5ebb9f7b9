import * as Schema from "effect/Schema"
import { describeFaults, type Fault } from "../support/faults.ts"

export class InvalidDeclaration extends Schema.TaggedError<InvalidDeclaration>()("InvalidDeclaration", {
  faults: Schema.Array(Schema.Struct({ id: Schema.String, message: Schema.String }))
}) {
  readonly isRetryable = false
  override get message(): string {
    return describeFaults(this.faults)
  }
}

/** Tools or modules do not fit together. `reason.faults` lists all that is wrong, each fault by its id. */
export class CatalogError extends Schema.TaggedError<CatalogError>()("CatalogError", {
  reason: Schema.Union([InvalidDeclaration])
}) {
  override get message(): string {
    return this.reason.message
  }
}

export const catalogError = (faults: ReadonlyArray<Fault>): CatalogError => {
  const distinct = new Map(faults.map(({ id, message }) => [`${id}\n${message}`, { id: String(id), message }]))
  return new CatalogError({ reason: new InvalidDeclaration({ faults: [...distinct.values()] }) })
}
