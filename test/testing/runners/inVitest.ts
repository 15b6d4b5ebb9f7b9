import { expect, it } from "@effect/vitest"
import { wrongTests } from "./wrong.ts"

const check = (input: unknown) => expect(input).toEqual({ diff: "+2" }) // assertion

for (const [name, program] of wrongTests(check)) it.effect(name, () => program)
