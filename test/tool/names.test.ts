import { expect, it } from "vitest"
import { legalNames } from "../../src/tool/plan.ts"

const named = (...names: Array<string>) => names.map((name, index) => ({ name, identity: `${index}` }))

it("keeps a legal name, even when another is cleaned into it", () => {
  const [kept, cleaned, alone, numbered] = legalNames(named("a_b", "a.b", "read file", "3d"))
  expect([kept, alone, numbered]).toEqual(["a_b", "read_file", "_3d"])
  expect(cleaned).toMatch(/^a_b_[\da-f]{8}$/)
})

it("gives legal, unique names whatever the order", () => {
  const long = "x".repeat(80)
  const ids = named(
    "same",
    "same",
    "",
    "天气",
    "城市",
    "-",
    "résumé",
    "\ud800",
    `${long}_read`,
    `${long}_write`,
    "a b",
    "a.b"
  )
  const names = legalNames(ids)
  for (const name of names) expect(name).toMatch(/^[a-zA-Z_][\w-]{0,63}$/)
  expect(new Set(names).size).toBe(ids.length)
  expect(legalNames(ids.toReversed())).toEqual(names.toReversed())
  expect(names[8]).toContain("_read_")
})

it("steps aside for a name that equals a hashed one, and tells identical entries apart", () => {
  const twin = { name: "天气", identity: "x" }
  const [hashed = ""] = legalNames([twin])
  const names = legalNames([twin, twin, { name: hashed, identity: "y" }])
  expect(names[2]).toBe(hashed)
  expect(new Set(names).size).toBe(3)
})
