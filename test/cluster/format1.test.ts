import { describe } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { Durable } from "effect-troupe/durable"
import { fixture, load, testDatabase } from "../durable/format1.ts"
import { freePort, newDatabase, postgres } from "./kit.ts"

const dump = fixture("postgres-1.sql")

describe("a PostgreSQL database of format 1", () =>
  testDatabase(
    dump,
    Effect.fnUntraced(function* (dump) {
      const [url, port] = [yield* Effect.promise(newDatabase), yield* Effect.promise(freePort)]
      // The killed runner is still listed. It gets the new runner's port, so that nothing calls the old one.
      const moved = dump.replace(/(?<='127\.0\.0\.1:|"port":)\d+/g, String(port))
      const client = postgres(url)
      yield* Effect.provide(load(moved), client)
      return {
        client,
        runner: (agents) =>
          Layer.provide(Durable.layerCluster({ host: "127.0.0.1", port, agents, drainTimeout: 0 }), client)
      }
    })
  ))
