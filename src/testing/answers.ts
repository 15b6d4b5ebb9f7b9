/**
 * The types of a mock that is made `like` an agent: its skills' names, what they are given, and what they may answer.
 */
import type * as Effect from "effect/Effect"
import type { Part } from "../message/Message.ts"
import type { Untyped } from "../schema/compile.ts"

/** What a mock must know of a skill: its name, what its work is given, and the JSON that it gives. */
export interface Signature {
  readonly name: string
  readonly input: unknown
  readonly answer: unknown
}

/** `Typed` if the names of all the skills `S` are known, and otherwise `Otherwise`. */
export type IfKnown<S, Typed, Otherwise> = [S] extends [Signature]
  ? string extends S["name"]
    ? Otherwise
    : Typed
  : Otherwise

/** Text always passes, since it may be the answer's JSON. A strict test checks it when it is given. */
type MockResult<A> = A | string | Error | { readonly parts: ReadonlyArray<Part> }

type MockOutcome<A> = MockResult<A> | PromiseLike<MockResult<A>> | Effect.Effect<MockResult<A>, unknown, Untyped>

/** An answer with no schema may be any value. That is spelt out, since `unknown` would swallow the function's type. */
type MockAnswer<S extends Signature> = unknown extends S["answer"]
  ? ((input: S["input"]) => unknown) | {} | null | undefined
  : MockOutcome<S["answer"]> | ((input: S["input"]) => MockOutcome<S["answer"]>)

/** What a mock may be given for the skills `S`. It need not answer them all. */
export type Answers<S> = {
  readonly [Skill in Extract<S, Signature> as Skill["name"]]?: MockAnswer<Skill> | ReadonlyArray<MockAnswer<Skill>>
}
