import { expect, it } from "vitest"
import { unexportedFaults } from "../../scripts/api/unexported.ts"

const faultsOf = (...found: Array<string>) => unexportedFaults(found, "list.txt", "# Not Gate\nOptions Pem # a note\n")

it("accepts the unexported types that are on the list", () => {
  expect(faultsOf("Pem", "Options")).toEqual([])
})

it("refuses a new unexported type, even if a listed one or a comment has its name", () => {
  expect(faultsOf("Pem", "Options", "Options", "Gate")).toEqual([
    expect.stringMatching(/^Options is in a public type, but users cannot import it/),
    expect.stringMatching(/^Gate is in a public type, but users cannot import it/)
  ])
})

it("refuses an entry that is no longer needed", () => {
  expect(faultsOf("Options")).toEqual(["Pem is now exported or gone. Remove it from list.txt."])
})
