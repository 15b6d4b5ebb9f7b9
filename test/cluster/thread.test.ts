import { Effect, Layer } from "effect"
import { Durable } from "effect-troupe/durable"
import { threadSuite } from "../thread/suite.ts"
import { freePort, newDatabase, postgres } from "./kit.ts"

threadSuite(() =>
  Effect.promise(async () => {
    const [url, port] = [await newDatabase(), await freePort()]
    return (options) => Layer.provide(Durable.layerCluster({ host: "127.0.0.1", port, ...options }), postgres(url))
  })
)
