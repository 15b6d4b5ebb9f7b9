/**
 * Hides credentials, and what changes from run to run, in the JSON of a recording.
 *
 * In a request each match becomes its mask's name: `<date>`. A reply that repeats the request's second date has
 * `<date:2>` there, and a replay fills in the second date of the request that it is answering.
 */
import * as Predicate from "effect/Predicate"
import { isRecord } from "../../schema/json.ts"

/** What a mask has matched. */
export interface Hidden {
  readonly name: string
  readonly value: string
}

export interface Masked<A> {
  readonly json: A
  /** In the order of their places in `json`. */
  readonly hidden: ReadonlyArray<Hidden>
}

const secretName = String.raw`(?:(?:api|private|secret|access)[-_ ]?key|authorization|cookie|password|(?:access|auth|refresh|session)[-_]?token|client[-_]?secret)`

/** Each matches a credential alone, without the words that give it away. */
const secretForms = [
  // A replayed result has this where the first had a secret, and both must count the same.
  "<secret>",
  String.raw`\b(?:sk-[\w*-]{16,}|AIza[\w-]{30,}|A[KS]IA[A-Z\d]{16}\b|gh[pousr]_\w{30,})`,
  String.raw`(?<=\bBearer )(?![a-z]+\b(?![-.=]\w))[\w.~+/=-]{6,}`,
  String.raw`(?<=authorization\W{1,6}(?:Basic|Bearer) )[\w.~+/=-]+`,
  String.raw`(?<=${secretName}\\?": ?\\?")[^"\\]+`,
  String.raw`(?<=:\/\/)[^\s/?#@"'\\]{1,500}(?=@)`,
  String.raw`(?<=[?&][\w.-]{0,30}(?:key|token|secret|sig|signature|password|credential|auth)=)[^\s&#"'\\)]+`,
  String.raw`(?<=${secretName}(?: provided)?\\?["']?(?:: ?|=)\\?["']?)(?!Bearer |Basic )(?=[a-z]*[\d_=-])(?!\d+[,}\s])[\w*.~+/=-]{6,}`,
  String.raw`(?<=\b(?:key|token):? ["']?)(?=[\w-]{0,200}\d)[\w-]{16,}`
]

const secrets = new RegExp(secretForms.join("|"), "gi")
const secretField = new RegExp(`${secretName}$`, "i")

/** Fields whose text is no prose, and which a change would damage. */
const opaque = /^(base64|cuts|digest|_tag)$|signature$/i

/** Copies JSON with its strings and numbers changed. Each is given with the name of its field. */
const mapLeaves = <A>(json: A, change: (leaf: string | number, field: string) => string | number): A => {
  const copy = (value: unknown, field: string): unknown => {
    if (Predicate.isString(value) || Predicate.isNumber(value)) return opaque.test(field) ? value : change(value, field)
    if (Array.isArray(value)) return value.map((item) => copy(item, field))
    if (!isRecord(value)) return value
    return Object.fromEntries(Object.entries(value).map(([name, member]) => [name, copy(member, name)]))
  }
  // A number becomes text only in data, whose type allows either.
  return copy(json, "") as A
}

export class Masks {
  private readonly patterns: ReadonlyArray<readonly [string, RegExp]>

  constructor(given: Readonly<Record<string, RegExp>> = {}) {
    const isValid = ([name, pattern]: [string, unknown]): boolean =>
      /^[a-z]\w*$/i.test(name) && name !== "secret" && pattern instanceof RegExp
    if (!isRecord(given) || given instanceof RegExp || !Object.entries(given).every(isValid)) {
      throw new TypeError(
        String.raw`mask must give each regular expression a plain name other than "secret", as in { date: /\d{4}-\d\d-\d\d/ }`
      )
    }
    const own = Object.entries(given).map(
      ([name, { flags, source }]) => [name, new RegExp(source, `${flags.replace(/[gy]/g, "")}g`)] as const
    )
    this.patterns = [["secret", secrets], ...own]
  }

  private replace(text: string, field: string, replacement: (match: Hidden) => string): string {
    if (text !== "" && secretField.test(field)) return replacement({ name: "secret", value: text })
    return this.patterns.reduce(
      (changed, [name, pattern]) => changed.replace(pattern, (value) => value && replacement({ name, value })),
      text
    )
  }

  /** Masks a part of a request. A number that a mask matches, such as a timestamp, becomes text. */
  inRequest<A>(given: A): Masked<A> {
    const hidden: Array<Hidden> = []
    const json = mapLeaves(given, (leaf, field) => {
      const text = this.replace(String(leaf), field, (match) => (hidden.push(match), `<${match.name}>`))
      return text === String(leaf) ? leaf : text
    })
    return { json, hidden }
  }

  /** Masks what a reply repeats of its request, and any credential. Another match is the reply's own, and stays. */
  inReply<A>(given: A, hidden: ReadonlyArray<Hidden>): A {
    const replacement = ({ name, value }: Hidden): string => {
      const at = hidden.filter((each) => each.name === name).findIndex((each) => each.value === value)
      return at >= 0 ? `<${name}:${at + 1}>` : name === "secret" ? "<secret>" : value
    }
    return mapLeaves(given, (leaf, field) => (Predicate.isString(leaf) ? this.replace(leaf, field, replacement) : leaf))
  }
}

/** Undoes `inReply`, with what was hidden in the request of today. */
export const unmask = <A>(stored: A, hidden: ReadonlyArray<Hidden>): A =>
  mapLeaves(stored, (leaf) =>
    Predicate.isString(leaf)
      ? leaf.replace(
          /<(\w+):(\d+)>/g,
          (whole, name, at) => hidden.filter((each) => each.name === name)[Number(at) - 1]?.value ?? whole
        )
      : leaf
  )
