/**
 * `troupe serve`: the agent that a module exports, until a signal stops it.
 */
import { stat } from "node:fs/promises"
import { pathToFileURL } from "node:url"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import { hostOf, parseAddress, portOf } from "../../a2a/address.ts"
import * as AgentServer from "../../a2a/AgentServer.ts"
import { type Agent, specOf } from "../../agent/definition.ts"
import { describeThrown } from "../../errors/ToolError.ts"
import { toBound, toDialled } from "../../http/port.ts"
import { type AgentServerConfig, createAgentServer } from "../../promise/createAgentServer.ts"
import { CommandError } from "../failure.ts"
import { oneLine } from "../../message/printable.ts"
import { print, printJson } from "../output.ts"

interface Options {
  readonly file: string
  readonly port: number | undefined
  readonly host: string | undefined
  readonly json: boolean
}

type Config = Omit<AgentServerConfig, "address"> & { readonly address?: string | undefined }

interface Served extends Pick<AgentServer.AgentServer, "address" | "port" | "shutdown"> {
  readonly agentId: string
}

const isAgent = (value: unknown): value is Agent =>
  Predicate.isObject(value) && Predicate.isObject(value.card) && Array.isArray(value.tools)

const isConfig = (value: unknown): value is Config =>
  Predicate.isObject(value) && Predicate.isString(value.agentId) && Array.isArray(value.skills)

/** What an exported Effect requires cannot be known here. One that lacks a service dies, and names it. */
const isRunnable = (value: unknown): value is Effect.Effect<unknown, unknown, Scope.Scope> => Effect.isEffect(value)

const cannotLoad = (file: string, thrown: unknown): CommandError => {
  const code = Predicate.hasProperty(thrown, "code") ? String(thrown.code) : ""
  const needsCompiler =
    /\.[cm]?tsx?$/.test(file) && /UNKNOWN_FILE_EXTENSION|TYPESCRIPT_SYNTAX|TYPE_STRIPPING/.test(code)
  return new CommandError({
    message: needsCompiler
      ? `Node ${process.version} cannot load the TypeScript in ${file}; compile it, or install tsx and set NODE_OPTIONS="--import tsx"`
      : `Loading ${file} failed: ${describeThrown(thrown)}; run it with node to see where`
  })
}

const load = Effect.fnUntraced(function* (file: string): Effect.fn.Return<Agent | Config, unknown, Scope.Scope> {
  const found = yield* Effect.promise(() => stat(file).catch(() => undefined))
  if (!found?.isFile())
    return yield* new CommandError({ message: `There is no file ${file}; give the path of a module` })
  const exports = yield* Effect.tryPromise({
    try: (): Promise<Readonly<Record<string, unknown>>> => import(pathToFileURL(file).href),
    catch: (thrown) => cannotLoad(file, thrown)
  })
  for (const exported of [exports.default, exports.agent]) {
    const value = isRunnable(exported) ? yield* exported : exported
    if (isAgent(value) || isConfig(value)) return value
  }
  const names = Object.keys(exports).join(", ") || "nothing"
  const advice = "export an Agent, an Effect of one or the config for createAgentServer, as default or as agent"
  return yield* new CommandError({ message: `${file} has no agent to serve (it exports ${names}); ${advice}` })
})

/** The ids of the model-driven agents, from this one down, that would fail at their first call. */
const withoutModel = (agent: Agent): ReadonlyArray<string> => {
  const spec = specOf(agent.card)
  if (spec === undefined) return []
  return spec.model === undefined ? [spec.id] : spec.tools.filter(isAgent).flatMap(withoutModel)
}

const serveAgent = Effect.fnUntraced(function* (agent: Agent, { host, port }: Options) {
  const [id] = withoutModel(agent)
  if (id !== undefined) {
    return yield* new CommandError({
      message: `The agent "${id}" has no model; give it one: Agent.make("${id}", { model })`
    })
  }
  return { ...(yield* AgentServer.make(agent, { host, port })), agentId: agent.id } satisfies Served
})

const serveConfig = Effect.fnUntraced(function* (config: Config, options: Options) {
  const own = yield* Effect.fromResult(parseAddress(config.address ?? `${config.tls ? "a2as" : "a2a"}://127.0.0.1:0`))
  const host = toBound(options.host ?? hostOf(own))
  const at = (name: string, port: number): string =>
    `${own.protocol === "https:" ? "a2as" : "a2a"}://${name}:${port}${own.pathname.replace(/\/$/, "")}`
  const address = at(host.includes(":") ? `[${host}]` : host, options.port ?? portOf(own))
  const server = createAgentServer({ ...config, address })
  const shutdown: Served["shutdown"] = (limit) => Effect.promise(() => server.shutdown(limit))
  const port = yield* Effect.acquireRelease(
    Effect.promise(() => server.start()),
    () => shutdown()
  )
  return { agentId: config.agentId, address: at(toDialled(host), port), port, shutdown } satisfies Served
})

const terminated = Effect.callback<void>((resume) => {
  const onSignal = (): void => resume(Effect.void)
  process.prependOnceListener("SIGTERM", onSignal)
  return Effect.sync(() => process.off("SIGTERM", onSignal))
})

export const serve = Effect.fnUntraced(function* (options: Options): Effect.fn.Return<void, unknown, Scope.Scope> {
  if (options.port !== undefined && (options.port < 0 || options.port > 65_535)) {
    return yield* new CommandError({ message: `There is no port ${options.port}; give --port from 0 to 65535` })
  }
  const exported = yield* load(options.file)
  const { address, agentId, port, shutdown } = yield* isAgent(exported)
    ? serveAgent(exported, options)
    : serveConfig(exported, options)
  yield* options.json ? printJson({ agentId, address, port }) : print(oneLine(`Serving ${agentId} at ${address}`))
  // SIGTERM leaves the running tasks to drain as the scope closes. Ctrl-C cancels them at once.
  return yield* Effect.onInterrupt(terminated, () => shutdown({ timeout: 0 }))
}, Effect.scoped)
