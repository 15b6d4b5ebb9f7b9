/**
 * The types of a mock that is made `like` an agent: its skills' names, what they are given, and what they may answer.
 */
import type * as Effect from "effect/Effect"
import type { Part } from "../message/Message.ts"
import type { Untyped } from "../schema/compile.ts"
import type { Signature } from "../tool/definition.ts"

/** Text always passes, since it may be the answer's JSON. A strict test checks it when it is given. */
type Result<A> = A | string | Error | { readonly parts: ReadonlyArray<Part> }

type Given<A> = Result<A> | PromiseLike<Result<A>> | Effect.Effect<Result<A>, unknown, Untyped>

/** An answer with no schema may be any value. That is spelt out, since `unknown` would swallow the function's type. */
type Answer<S extends Signature> = unknown extends S["answer"]
  ? ((input: S["input"]) => unknown) | {} | null | undefined
  : Given<S["answer"]> | ((input: S["input"]) => Given<S["answer"]>)

/** What a mock may be given for the skills `S`. It need not answer them all. */
export type Answers<S extends Signature> = {
  readonly [Skill in S as Skill["name"]]?: Answer<Skill> | ReadonlyArray<Answer<Skill>>
}
