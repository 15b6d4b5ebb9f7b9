/**
 * Reads agent cards as people write them: our own, and those of any version of A2A.
 */
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { make } from "../agent/AgentCard.ts"
import { describeThrown } from "../errors/ToolError.ts"
import type { AgentCard } from "../message/card.ts"
import { isRecord, kindOf } from "../schema/json.ts"
import { toEndpoint } from "./address.ts"
import { field, type Fields, firstText, type Read, records, text } from "./card/fields.ts"
import { chooseInterface, offersOf } from "./card/interfaces.ts"
import { readOwn } from "./card/ownCard.ts"
import { parseCard, tooDeep } from "./card/parseCard.ts"
import { readSkills } from "./card/skills.ts"
import { CardParams, extensionUri } from "./extension.ts"

export { parseCard } from "./card/parseCard.ts"

const slug = (name: string): string =>
  name
    .normalize("NFKC")
    .toLowerCase()
    .match(/[\p{L}\p{M}\p{N}]+/gu)
    ?.join("-") ?? "agent"

const isCardParams = Schema.is(CardParams)

const wellKnown = /\/\.well-known\/agent(-card)?\.json$/

const withoutWellKnown = (url: URL): URL =>
  wellKnown.test(url.pathname) ? new URL(url.origin + url.pathname.replace(wellKnown, "")) : url

const nameOf = (raw: Fields): string | undefined =>
  firstText(raw, ["name", "displayName", "agentName", "title", "agentId", "id"])

const readA2a = (raw: Fields, base: URL | undefined): Read<AgentCard> => {
  const name = nameOf(raw)
  if (name === undefined) return Result.fail("it has no name, so it is not an agent card")
  const listed: ReadonlyArray<unknown> = Array.isArray(raw.capabilities) ? raw.capabilities : []
  const capabilities = isRecord(raw.capabilities) ? raw.capabilities : { streaming: listed.includes("streaming") }
  const extension = records(capabilities.extensions).find(({ uri }) => uri === extensionUri)
  const params = isCardParams(extension?.params) ? extension.params : undefined
  const skills = readSkills(raw.skills, params)
  const description = Predicate.isString(raw.description) ? raw.description.toWellFormed() : name
  return Result.map(chooseInterface(raw, base), (chosen) => {
    const written = new URL(chosen.url)
    const url = withoutWellKnown(written)
    const card = make({
      agentId: params?.agentId ?? slug(name),
      name,
      version: text(raw.version),
      description,
      skills: skills.length > 0 || params ? skills : [{ name: "ask", description }],
      defaultSkill: params?.defaultSkill,
      endpoint: toEndpoint(base ?? url)
    })
    // A registry's entry may point at the agent's real card, which the first call then reads.
    if (url !== written && base === undefined) return card
    const streaming = capabilities.streaming === true || capabilities.streaming === "true"
    return { ...card, protocol: { ...chosen, url: url.href, streaming, extension: extension !== undefined } }
  })
}

const isOwn = (raw: Fields): boolean =>
  isRecord(raw.endpoint) && !("url" in raw.endpoint)
    ? "agentId" in raw || offersOf(raw).length === 0
    : Predicate.isString(raw.agentId) && offersOf(raw).length === 0

/** Signing tools and registries put the card inside an envelope. */
const unwrap = (raw: Fields): Fields => {
  if (isOwn(raw) || offersOf(raw).length > 0) return raw
  const inner = ["agentCard", "card", "agent", "data", "result"].map((key) => field(raw, key)).find(isRecord)
  return inner !== undefined && nameOf(inner) !== undefined ? inner : raw
}

const toSource = (raw: unknown): Uint8Array | string =>
  Predicate.isString(raw) || raw instanceof Uint8Array ? raw : (JSON.stringify(raw) ?? "null")

/**
 * Reads a card, its JSON text or its bytes, as plain JSON that shares nothing with `raw`. `base` is where it was found,
 * which becomes its endpoint. The failure says what is wrong with it.
 */
export const readCard = (raw: unknown, base?: URL): Result.Result<AgentCard, string> =>
  Result.flatMap(
    Result.try({
      try: (): Read<AgentCard> =>
        Result.flatMap(parseCard(toSource(raw)), (json) => {
          if (!isRecord(json)) return Result.fail(`it must be an object, not ${kindOf(raw === undefined ? raw : json)}`)
          const card = unwrap(json)
          const home = base && withoutWellKnown(new URL(base.origin + base.pathname))
          return (isOwn(card) ? readOwn : readA2a)(card, home)
        }),
      catch: (thrown) => (thrown instanceof RangeError ? tooDeep : describeThrown(thrown))
    }),
    (read) => read
  )
