/**
 * Forgiving ways to read the fields of a card.
 */
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { isRecord } from "../../schema/json.ts"
import { parseAddress } from "../address.ts"
import type { Fields } from "../protocol.ts"

export type { Fields }

/** The failure says what is wrong with the card. */
export type Read<A> = Result.Result<A, string>

/** A field under its camelCase or its snake_case name. */
export const field = (fields: Fields, name: string): unknown =>
  fields[name] ?? fields[name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)]

export const text = (value: unknown): string | undefined =>
  Predicate.isNumber(value)
    ? String(value)
    : Predicate.isString(value) && value.trim() !== ""
      ? value.toWellFormed()
      : undefined

export const records = (value: unknown): ReadonlyArray<Fields> => (Array.isArray(value) ? value.filter(isRecord) : [])

export const toUrl = (address: string): Read<URL> => Result.mapError(parseAddress(address), (error) => error.message)

/** The first of these fields that holds some text. */
export const firstText = (fields: Fields, names: ReadonlyArray<string>): string | undefined =>
  names.map((name) => text(field(fields, name))).find(Predicate.isString)
