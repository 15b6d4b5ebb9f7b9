import { Effect } from "effect"
import { AnthropicModel } from "effect-troupe/anthropic"
import { expect } from "vitest"
import { anthropicClient } from "../../stand-ins/clients.ts"
import { type Script, startStandIn } from "../../stand-ins/index.ts"
import { objectsOf } from "../../stand-ins/json.ts"

/** A model on a stand-in that lives as long as the scope. The test fails if a request breaks one of the API's rules. */
export const claude = (script: Script, options: Partial<AnthropicModel.Options> = {}) =>
  Effect.map(
    Effect.acquireRelease(
      Effect.promise(() => startStandIn({ script })),
      (api) =>
        Effect.promise(async () => {
          await api.close()
          expect(api.rejections).toEqual([])
        })
    ),
    (api) => ({
      api,
      model: AnthropicModel.make({ model: "claude-opus-5-5", client: anthropicClient(api), ...options }),
      /** The blocks of each message in a request. */
      sent: (index: number) => objectsOf(api.requests[index]?.body.messages).map(({ content }) => objectsOf(content))
    })
  )

export const call = (name: string, input: string | object = {}) => ({ calls: [{ name, arguments: input }] })
