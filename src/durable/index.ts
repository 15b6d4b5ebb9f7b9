import type { DurableError } from "./DurableError.ts"

export * as Durable from "./Durable.ts"
export * as Thread from "./Thread.ts"
export { DurableError } from "./DurableError.ts"

/** Why a `DurableError` happened. Give a tag for one reason alone: `DurableReason<"UnknownRun">`. */
export type DurableReason<Tag extends DurableError["reason"]["_tag"] = DurableError["reason"]["_tag"]> = Extract<
  DurableError["reason"],
  { readonly _tag: Tag }
>
