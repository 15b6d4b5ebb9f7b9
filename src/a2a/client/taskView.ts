/**
 * The client's picture of a remote task, built up from its snapshots and updates.
 */
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { digest } from "../../call/key.ts"
import type { Part } from "../../message/Message.ts"
import { isRecord } from "../../schema/json.ts"
import { extensionUri, UpdateParams } from "../extension.ts"
import * as A2a from "../protocol.ts"

/** The extension's part of some metadata, still to be decoded. */
export const paramsIn = (metadata: A2a.Task["metadata"]): Readonly<Record<string, unknown>> | undefined => {
  const params = metadata?.[extensionUri]
  return isRecord(params) ? params : undefined
}

export const partsOf = (message: A2a.Message | null | undefined): ReadonlyArray<Part> =>
  message?.parts.map(A2a.fromWirePart) ?? []

const decodeRequest = Schema.decodeUnknownOption(UpdateParams.fields.request)

/** Adds chunks to an artifact's parts. Text runs on from text, since a chunk may end in the middle of a word. */
const append = (parts: Array<Part>, chunks: ReadonlyArray<Part>): Array<Part> => {
  for (const chunk of chunks) {
    const last = parts.at(-1)
    if (chunk.type !== "text" || last?.type !== "text") parts.push(chunk)
    else parts[parts.length - 1] = { type: "text", text: last.text + chunk.text }
  }
  return parts
}

const sizeOf = (parts: ReadonlyArray<Part>): number =>
  parts.reduce((sum, part) => sum + Buffer.byteLength(part.type === "text" ? part.text : JSON.stringify(part)), 0)

/** How many snapshots may still show an answered question before it counts as asked again. */
const maxStaleSnapshots = 8

/** What is known of a remote task, folded from its events. */
export class TaskView {
  id: string | undefined
  contextId: string | undefined
  status: A2a.TaskStatus = { state: "TASK_STATE_SUBMITTED" }
  /** How many events have come that were not snapshots. */
  updates = 0
  /** How many events of any kind have come. */
  heard = 0
  private params: Readonly<Record<string, unknown>> | undefined
  private readonly artifacts = new Map<string, { readonly parts: Array<Part>; readonly size: number }>()
  private artifactsSize = 0
  private answered: string | undefined
  private staleSnapshots = 0
  private readonly keepsChunks: boolean

  /** `keepsChunks` says that the peer's snapshots hold an artifact's text in the pieces that it was streamed in. */
  constructor(keepsChunks: boolean) {
    this.keepsChunks = keepsChunks
  }

  /** Whether the task has ended or waits for its caller. */
  get isSettled(): boolean {
    return A2a.isTerminal(this.status.state) || A2a.isInterrupted(this.status.state)
  }

  get request(): UpdateParams["request"] {
    return Option.getOrUndefined(decodeRequest(this.params?.request))
  }

  /**
   * Whether the task asks a plain question. A request of a kind that this release does not know is not taken for one,
   * since it may be a new kind of approval.
   */
  get isQuestion(): boolean {
    return this.params?.request === undefined || this.request?.kind === "question"
  }

  get error(): unknown {
    return this.params?.error
  }

  get needsSignIn(): boolean {
    return this.status.state === "TASK_STATE_AUTH_REQUIRED"
  }

  /** The parts of all the artifacts. */
  get parts(): ReadonlyArray<Part> {
    return [...this.artifacts.values()].flatMap((artifact) => artifact.parts)
  }

  /** The bytes of the result so far. */
  get size(): number {
    const isComplete = this.status.state === "TASK_STATE_COMPLETED"
    return this.artifactsSize + (isComplete ? sizeOf(partsOf(this.status.message)) : 0)
  }

  private store({ artifactId, parts }: A2a.Artifact, mode: "append" | "replace" | "join"): void {
    const chunks = parts.map(A2a.fromWirePart)
    const before = this.artifacts.get(artifactId)
    const kept = mode === "append" ? before : undefined
    // The id counts too, or empty artifacts could pile up without bound.
    const size = (kept?.size ?? artifactId.length) + sizeOf(chunks)
    this.artifactsSize += size - (before?.size ?? 0)
    this.artifacts.set(artifactId, { parts: mode === "replace" ? chunks : append(kept?.parts ?? [], chunks), size })
  }

  /**
   * Marks a question as answered, by the digest of its status. Snapshots may go on showing that status for a moment.
   * With no digest, the next snapshot counts whatever it shows.
   */
  resume(answered?: string): void {
    this.answered = answered
    this.staleSnapshots = 0
    this.status = { state: "TASK_STATE_WORKING" }
  }

  /**
   * Applies an event. Returns false for a stale snapshot that still shows an answered question. `isFirst` marks the
   * first reply to a message, the only place where a bare message is the whole answer.
   */
  fold({ artifactUpdate, message, statusUpdate, task }: A2a.StreamEvent, isFirst: boolean): boolean {
    const update = statusUpdate ?? artifactUpdate
    this.id ??= task?.id ?? update?.taskId
    this.contextId ||= (task ?? update ?? message)?.contextId || undefined
    this.heard++
    if (update) this.updates++
    if (statusUpdate) {
      this.status = statusUpdate.status
      this.params = paramsIn(statusUpdate.metadata)
    } else if (artifactUpdate) {
      this.store(artifactUpdate.artifact, artifactUpdate.append ? "append" : "replace")
    } else if (task) {
      for (const artifact of task.artifacts ?? []) this.store(artifact, this.keepsChunks ? "join" : "replace")
      if (
        this.answered !== undefined &&
        this.answered === digest(task.status) &&
        this.staleSnapshots++ < maxStaleSnapshots
      )
        return false
      this.status = task.status
      this.params = paramsIn(task.metadata)
    } else if (message && isFirst) {
      this.status = { state: "TASK_STATE_COMPLETED", message }
    }
    return true
  }
}
