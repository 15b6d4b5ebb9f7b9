import { existsSync, readdirSync, readFileSync } from "node:fs"
import { join, posix, sep } from "node:path"
import { fileURLToPath } from "node:url"
import { describe, expect, it } from "vitest"

const root = fileURLToPath(new URL("..", import.meta.url))

const floors = [
  ["schema", "support", "message"],
  ["errors"],
  ["telemetry"],
  ["call"],
  ["tool", "model"],
  ["journal"],
  ["agent"],
  ["http"],
  ["a2a", "providers", "durable"],
  ["promise", "testing", "ui"],
  ["cli"]
]

const highestStableFloor = floors.findIndex(([folder]) => folder === "agent")

/** The root index gathers the Promise API, so it stands on that floor. */
const floorOf = (file: string) =>
  floors.findIndex((folders) => folders.includes(file === "index.ts" ? "promise" : (file.split("/")[0] ?? "")))

const importsOf = (source: string) =>
  [...source.matchAll(/\b(?:from|import|require)\s*\(?\s*["'`]([^"'`\n]+)["'`]/g)].map((match) => match[1] ?? "")

/** Effect states a module's stability in the comment that opens it. Its barrel and sister packages mix both kinds. */
const isUnstable = (specifier: string) => {
  if (specifier === "effect" || specifier.startsWith("@effect/")) return true
  if (!specifier.startsWith("effect/")) return false
  const file = join(root, "node_modules/effect/src", `${specifier.slice("effect/".length)}.ts`)
  return !existsSync(file) || /@stability (\w+)/.exec(readFileSync(file, "utf8"))?.[1] !== "stable"
}

const faultOf = (file: string, specifier: string) => {
  if (/^effect-troupe(\/|$)/.test(specifier)) return "which hides its floor"
  if (!specifier.startsWith(".")) {
    return floorOf(file) <= highestStableFloor && isUnstable(specifier) ? "which is unstable" : undefined
  }
  const target = posix.join(posix.dirname(file), specifier)
  if (target === "../package.json") return undefined
  if (file.startsWith("providers/") && target.startsWith("a2a/")) return "which is another protocol; share it in http"
  const floor = floorOf(target)
  if (floor === -1) return "which is on no floor"
  return floor > floorOf(file) ? "which is above it" : undefined
}

const faultsOf = (file: string, source: string) =>
  floorOf(file) === -1
    ? [`${file} is on no floor`]
    : importsOf(source).flatMap((specifier) => {
        const fault = faultOf(file, specifier)
        return fault === undefined ? [] : [`${file} imports ${specifier}, ${fault}`]
      })

it("keeps every import in src on its own floor or below, and unstable modules out of the core", () => {
  const files = readdirSync(join(root, "src"), { recursive: true, encoding: "utf8" })
    .filter((file) => file.endsWith(".ts"))
    .map((file) => file.replaceAll(sep, "/"))

  expect(files).toContain("tool/Tool.ts")
  expect(files.flatMap((file) => faultsOf(file, readFileSync(join(root, "src", file), "utf8")))).toEqual([])
})

describe("the layout check", () => {
  it.each([
    'import { make } from "../agent/Agent.ts"',
    'import type {\n  Agent\n} from "../agent/Agent.ts"',
    'export * from "../agent/Agent.ts"',
    'import "../agent/Agent.ts"',
    'const later = await import("../agent/Agent.ts")'
  ])("catches an upward import planted in a real file: %j", (planted) => {
    const source = `${readFileSync(join(root, "src/tool/Tool.ts"), "utf8")}\n${planted}`

    expect(faultsOf("tool/Tool.ts", source)).toEqual(["tool/Tool.ts imports ../agent/Agent.ts, which is above it"])
  })

  it.each([
    ["a2a/client/x.ts", "../../promise/context.ts", "which is above it"],
    ["providers/mcp/x.ts", "../../a2a/address.ts", "which is another protocol; share it in http"],
    ["http/x.ts", "../a2a/protocol.ts", "which is above it"],
    ["call/x.ts", "../index.ts", "which is above it"],
    ["call/x.ts", "effect-troupe/Agent", "which hides its floor"],
    ["call/x.ts", "../../test/setup.ts", "which is on no floor"],
    ["agent/x.ts", "effect/encoding/Sse", "which is unstable"],
    ["agent/x.ts", "effect/ai", "which is unstable"],
    ["schema/x.ts", "@effect/platform-node/NodeRuntime", "which is unstable"]
  ])("refuses %s importing %s", (file, specifier, fault) => {
    expect(faultsOf(file, `import "${specifier}"`)).toEqual([`${file} imports ${specifier}, ${fault}`])
  })

  it("refuses a folder that has no floor", () => {
    expect(faultsOf("misc/x.ts", "")).toEqual(["misc/x.ts is on no floor"])
  })

  it("allows the same floor, lower floors, and unstable modules above the core", () => {
    const source = 'import "../providers/peer.ts"\nimport "../call/Call.ts"\nimport "effect/encoding/Sse"'

    expect(faultsOf("a2a/x.ts", source)).toEqual([])
  })
})
