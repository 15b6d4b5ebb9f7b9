import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { attempt, type Returned } from "../../call/options.ts"
import { describeThrown } from "../../errors/ToolError.ts"
import type { AgentCard } from "../../message/card.ts"
import { isLoopback } from "./port.ts"
import { readCard } from "../readCard.ts"
import type { Caller } from "./exchange.ts"

export type AcceptTeam = (card: AgentCard) => Returned<boolean>

/** The JSON of each card that was read lately, by the JSON that it was sent as. A team comes again with every call. */
const lately = { cards: new Map<string, string>(), size: 0 }
const maxLatelySize = 2 ** 20

/** Each task gets a copy of its own, since a handler may change it. */
const readMember = (raw: unknown): Result.Result<AgentCard, string> => {
  const sent = JSON.stringify(raw)
  const known = lately.cards.get(sent)
  if (known !== undefined) return Result.succeed<AgentCard>(JSON.parse(known))
  const card = readCard(sent)
  if (Result.isFailure(card)) return card
  const read = JSON.stringify(card.success)
  lately.cards.set(sent, read)
  lately.size += sent.length + read.length
  if (lately.size > maxLatelySize) {
    lately.cards.clear()
    lately.size = 0
  }
  return card
}

const judge = (raw: unknown, accept: AcceptTeam | undefined): Effect.Effect<AgentCard, string> =>
  Effect.flatMap(Effect.fromResult(readMember(raw)), (card) => {
    if (accept === undefined) return Effect.succeed(card)
    const name = JSON.stringify(card.agentId)
    return attempt(() => accept(card)).pipe(
      Effect.mapError((thrown) => `acceptTeam failed on ${name} (${describeThrown(thrown)})`),
      Effect.flatMap((verdict: unknown) =>
        verdict === true ? Effect.succeed(card) : Effect.fail(`acceptTeam refused ${name}`)
      )
    )
  })

// Behind a proxy on the same machine, every caller's socket is a loopback one.
const isLocal = ({ headers, remoteAddress = "" }: Caller): boolean =>
  isLoopback(remoteAddress) && !(headers.forwarded ?? headers["x-forwarded-for"] ?? headers["x-real-ip"])

/** The members that the handler may see. They are addresses that it may dial, so a stranger cannot choose them. */
export const admitTeam = Effect.fnUntraced(function* (
  members: ReadonlyArray<unknown>,
  caller: Caller,
  accept: AcceptTeam | undefined
): Effect.fn.Return<ReadonlyArray<AgentCard>> {
  if (members.length === 0) return []
  if (accept === undefined && caller.principal === undefined && !isLocal(caller)) {
    yield* Effect.logWarning(
      "Dropped the team of a caller that is not on this machine; set authenticate or acceptTeam to admit it"
    )
    return []
  }
  const verdicts = yield* Effect.forEach(members, (raw) => Effect.result(judge(raw, accept)))
  const dropped = verdicts.filter(Result.isFailure).map(({ failure }) => failure)
  if (dropped.length > 0) {
    yield* Effect.logWarning(`Dropped ${dropped.length} of the caller's team: ${dropped.slice(0, 10).join("; ")}`)
  }
  return verdicts.filter(Result.isSuccess).map(({ success }) => success)
})
