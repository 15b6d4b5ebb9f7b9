import { AgentCard } from "@a2a-js/sdk"
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client"
import type { dialects } from "./sdkServer.ts"

/** The official SDK's client for the agent at `url`, held to one version and binding. */
export const sdkClient = async (url: string, { binding, version }: (typeof dialects)[number]) => {
  const card = AgentCard.fromJSON(await (await fetch(`${url}/.well-known/agent-card.json`)).json())
  const supportedInterfaces = card.supportedInterfaces.filter(
    ({ protocolBinding, protocolVersion }) => protocolBinding === binding && protocolVersion === version
  )
  const options = { legacyCompat: { enabled: true } }
  const transports = [new JsonRpcTransportFactory(options), new RestTransportFactory(options)]
  return new ClientFactory({ transports }).createFromAgentCard({ ...card, supportedInterfaces })
}
