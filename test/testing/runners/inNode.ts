import assert from "node:assert/strict"
import { test } from "node:test"
import { Effect } from "effect"
import { wrongTests } from "./wrong.ts"

const check = (input: unknown) => assert.deepEqual(input, { diff: "+2" }) // assertion

for (const [name, program] of wrongTests(check)) void test(name, () => Effect.runPromise(Effect.asVoid(program)))
