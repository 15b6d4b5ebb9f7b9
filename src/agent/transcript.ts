import type { Meter } from "../call/meter.ts"
import type { Message, Part, ToolCall } from "../message/Message.ts"
import { addUsage, noUsage, type Usage } from "../message/usage.ts"

const cancelled: ReadonlyArray<Part> = [
  { type: "text", text: "The call was cancelled before it finished; it may still have acted." }
]

export const notRun: ReadonlyArray<Part> = [{ type: "text", text: "The call did not run, because the run had ended." }]

export const resultOf = (call: ToolCall, parts = cancelled, isError = true): Message => ({
  role: "tool",
  toolCallId: call.id,
  name: call.name,
  parts,
  isError
})

/** A history that a provider accepts at every moment: each call has a result, "cancelled" until its own arrives. */
export class Transcript {
  private readonly list: Array<Message>
  private spent = noUsage
  private meter: Meter | undefined

  constructor(messages: Array<Message> = []) {
    this.list = messages
  }

  get messages(): ReadonlyArray<Message> {
    return this.list.slice()
  }

  get usage(): Usage {
    return this.meter === undefined ? this.spent : addUsage(this.spent, this.meter.usage)
  }

  get length(): number {
    return this.list.length
  }

  /** Gives the transcript to one run, unless another has it. */
  open(meter: Meter): boolean {
    return (this.meter ??= meter) === meter
  }

  close(meter: Meter): void {
    if (this.meter !== meter) return
    this.spent = this.usage
    this.meter = undefined
  }

  /** Returns the position after the message, which is where the result of its first call stands. */
  add(message: Message): number {
    const after = this.list.push(message)
    if (message.role === "assistant") for (const call of message.toolCalls) this.list.push(resultOf(call))
    return after
  }

  replace(position: number, result: Message): void {
    this.list[position] = result
  }
}
