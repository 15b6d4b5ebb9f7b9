import * as Option from "effect/Option"
import * as Schema from "effect/Schema"

/** All that it takes to answer a task that waits for input, from any process. */
export interface Thread {
  readonly taskId: string
  readonly contextId: string | undefined
  readonly requestId: string | undefined
  /** The digest of the status that asked. */
  readonly asked: string
}

// A model has to copy it, so it is a bare tuple.
const Packed = Schema.fromJsonString(Schema.Tuple([Schema.String, Schema.String, Schema.String, Schema.String]))
const unpack = Schema.decodeUnknownOption(Packed)

export const encodeThread = ({ asked, contextId = "", requestId = "", taskId }: Thread): string =>
  Buffer.from(JSON.stringify([taskId, contextId, requestId, asked])).toString("base64url")

export const decodeThread = (thread: string): Thread | undefined =>
  Option.getOrUndefined(
    Option.map(unpack(Buffer.from(thread, "base64url").toString()), ([taskId, contextId, requestId, asked]) => ({
      taskId,
      contextId: contextId || undefined,
      requestId: requestId || undefined,
      asked
    }))
  )
