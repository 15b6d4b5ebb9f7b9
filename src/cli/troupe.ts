/**
 * The commands of `troupe` and their flags. Each command's handler is loaded when it runs, so that `--help` loads none
 * of the library.
 */
import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { version } from "./version.ts"

/** A flag that is off unless it is given. */
const toggle = (name: string, description: string): Flag.Flag<boolean> =>
  Flag.Boolean(name).pipe(Flag.withDescription(description), Flag.withDefault(false))

/** A flag that is `undefined` unless it is given. */
const optional = <A>(flag: Flag.Flag<A>, description: string): Flag.Flag<A | undefined> =>
  flag.pipe(Flag.withDescription(description), Flag.optional, Flag.map(Option.getOrUndefined))

/** The `--timeout` flag, whose help reads "The time for `what`". The command parses its text with `readTimeout`. */
const timeout = (what: string, byDefault: string): Flag.Flag<string | undefined> =>
  optional(Flag.String("timeout"), `The time for ${what}, such as 90s or 5m; the default is ${byDefault}`)

const json: Flag.Flag<boolean> = toggle("json", "Print the result as JSON")

const headers: Flag.Flag<ReadonlyArray<string>> = Flag.String("header").pipe(
  Flag.withAlias("H"),
  Flag.withDescription('Send "Name: value" to each agent named here; may be repeated'),
  Flag.atLeast(0)
)

const source: Argument.Argument<string> = Argument.String("agent").pipe(
  Argument.withDescription("An address, such as a2a://localhost:50055, or a card file")
)

const sources: Argument.Argument<ReadonlyArray<string>> = Argument.atLeast(source, 1)

const lazily =
  <Input>(load: () => Promise<(input: Input) => Effect.Effect<void, unknown>>) =>
  (input: Input): Effect.Effect<void, unknown> =>
    Effect.flatMap(Effect.promise(load), (handle) => handle(input))

const argument = (name: string, description: string): Argument.Argument<string> =>
  Argument.withDescription(Argument.String(name), description)

const card = Command.make(
  "card",
  { source, timeout: timeout("fetching the card", "10s"), headers, json },
  lazily(async () => (await import("./commands/inspect.ts")).card)
).pipe(Command.withDescription("Show an agent's card, its skills, and what is wrong with it"))

const tools = Command.make(
  "tools",
  {
    sources,
    format: Flag.Literals("format", ["openai", "responses", "anthropic"]).pipe(
      Flag.withDescription("The API to write them for; the default is openai"),
      Flag.withDefault("openai")
    ),
    strict: toggle("strict", "Have the provider hold the model to each schema"),
    timeout: timeout("fetching each card", "10s"),
    headers,
    json: toggle("json", "Print the JSON on one line")
  },
  lazily(async () => (await import("./commands/inspect.ts")).tools)
).pipe(Command.withDescription("Print agents' skills as tool definitions for a model"))

const call = Command.make(
  "call",
  {
    source,
    skill: argument("skill", "The name of one of its skills"),
    input: argument("input", "A JSON object, or - to read one from stdin").pipe(
      Argument.optional,
      Argument.map(Option.getOrUndefined)
    ),
    timeout: timeout("the call", "120s"),
    headers,
    json
  },
  lazily(async () => (await import("./commands/call.ts")).call)
).pipe(Command.withDescription("Call one skill: progress on stderr, the result on stdout"))

const run = Command.make(
  "run",
  {
    task: argument("task", "What the model is to get done"),
    model: Flag.String("model").pipe(Flag.withDescription("The model, as provider:id")),
    agents: Flag.String("agent").pipe(
      Flag.withDescription("An address or card file; may be repeated"),
      Flag.atLeast(0)
    ),
    timeout: timeout("the whole tree", "120s for each call to an agent"),
    tokenBudget: optional(Flag.Int("token-budget"), "The tokens for the whole tree"),
    costBudget: optional(Flag.String("cost-budget"), "The money for the whole tree; it needs --price"),
    price: optional(Flag.String("price"), "The model's prices per million tokens, as input=3,output=15"),
    baseUrl: optional(Flag.String("base-url"), "Where the provider's API is"),
    events: optional(Flag.String("events"), "Write the events to this file, for troupe timeline"),
    headers,
    json
  },
  lazily(async () => (await import("./commands/run.ts")).run)
).pipe(Command.withDescription("Give a task to a model that has agents as its tools"))

const serve = Command.make(
  "serve",
  {
    file: argument("module", "A module whose default or `agent` export is the agent"),
    port: optional(Flag.Int("port"), "The port; the default is the module's own, or a free one"),
    host: optional(Flag.String("host"), "The interface; the default is the module's own, or 127.0.0.1"),
    publicUrl: optional(Flag.String("public-url"), "The URL that the card gives to callers, behind a proxy"),
    db: optional(Flag.String("db"), "Keep tasks in this SQLite file, or in postgres://user:password@host:5432/name"),
    runnerHost: optional(
      Flag.String("runner-host"),
      "On PostgreSQL, where other replicas reach this one; the default is 127.0.0.1"
    ),
    runnerPort: optional(Flag.Int("runner-port"), "The port for that; the default is a free one"),
    drainTimeout: Flag.String("drain-timeout").pipe(
      Flag.withDescription("The time that work has to finish after SIGTERM; the default is 10s"),
      Flag.withDefault("10s")
    ),
    logRequests: toggle("log-requests", "Print a line for each request"),
    json
  },
  lazily(async () => (await import("./commands/serve.ts")).serve)
).pipe(Command.withDescription("Serve the agent that a module exports"))

const mcp = Command.make(
  "mcp",
  {
    sources,
    timeout: timeout("each call", "120s"),
    headers,
    json: toggle("json", "Changes only how a failure is told: MCP is JSON already")
  },
  lazily(async () => (await import("./commands/mcp.ts")).mcp)
).pipe(Command.withDescription("Offer agents as an MCP server on stdin and stdout"))

const timeline = Command.make(
  "timeline",
  {
    file: argument("events", "A file that troupe run --events wrote"),
    output: optional(Flag.withAlias(Flag.String("output"), "o"), "The HTML file to write"),
    json
  },
  lazily(async () => (await import("./commands/timeline.ts")).timeline)
).pipe(Command.withDescription("Draw a run's events as one HTML page"))

const db: Flag.Flag<string> = Flag.String("db").pipe(
  Flag.withDescription("The runners' SQLite file, or their database as postgres://user:password@host:5432/name")
)

const runId = argument("runId", "A run's id, as troupe runs list gives it")
const requestId = argument("requestId", "A pending request's id, as troupe runs show gives it")
const owner = optional(Flag.String("owner"), "Only this owner's threads and A2A tasks")

const metadata: Flag.Flag<ReadonlyArray<string>> = Flag.String("metadata").pipe(
  Flag.withDescription("Only the runs that have this key=value; may be repeated"),
  Flag.atLeast(0)
)

const runsCommands = () => import("./commands/runs.ts")

const runs = Command.make("runs").pipe(
  Command.withDescription("Look at and command durable runs, beside their runners"),
  Command.withSubcommands([
    Command.make(
      "list",
      {
        db,
        status: optional(Flag.String("status"), "Only the runs with this status, such as waiting, blocked or failed"),
        agentId: optional(Flag.String("agent"), "Only the runs that started from this agent"),
        metadata,
        owner,
        limit: optional(Flag.Int("limit"), "The most to list; the default is 100"),
        offset: optional(Flag.Int("offset"), "How many to pass over"),
        json
      },
      lazily(async () => (await runsCommands()).list)
    ).pipe(Command.withDescription("List runs, newest first")),
    Command.make(
      "show",
      { runId, db, json },
      lazily(async () => (await runsCommands()).show)
    ).pipe(Command.withDescription("Show a run's status, its pending requests, and its answer or error")),
    Command.make(
      "events",
      {
        runId,
        db,
        follow: toggle("follow", "Go on until the run has ended or is blocked"),
        offset: optional(Flag.Int("offset"), "The first event to print"),
        json: toggle("json", "Changes only how a failure is told: events are JSON already")
      },
      lazily(async () => (await runsCommands()).events)
    ).pipe(Command.withDescription("Print a run's events, one to a line, for troupe timeline")),
    Command.make(
      "approve",
      { runId, requestId, db, json },
      lazily(async () => (await runsCommands()).approve)
    ).pipe(Command.withDescription("Let a call that waits for approval run")),
    Command.make(
      "deny",
      { runId, requestId, db, reason: optional(Flag.String("reason"), "What the model is told"), json },
      lazily(async () => (await runsCommands()).deny)
    ).pipe(Command.withDescription("Refuse a call that waits for approval")),
    Command.make(
      "answer",
      { runId, requestId, text: argument("text", "The answer"), db, json },
      lazily(async () => (await runsCommands()).answer)
    ).pipe(Command.withDescription("Answer a question")),
    Command.make(
      "cancel",
      { runId, db, json },
      lazily(async () => (await runsCommands()).cancel)
    ).pipe(Command.withDescription("Cancel a run, and wait until it has stopped")),
    Command.make(
      "retry",
      { runId, db, json },
      lazily(async () => (await runsCommands()).retry)
    ).pipe(Command.withDescription("Try a blocked or failed run again")),
    Command.make(
      "delete",
      {
        runIds: Argument.atLeast(runId, 0),
        db,
        metadata,
        owner,
        thread: optional(Flag.String("thread"), "With --owner, only the thread that has this id"),
        json
      },
      lazily(async () => (await runsCommands()).remove)
    ).pipe(Command.withDescription("Delete runs by id or by metadata, or an owner's threads and tasks")),
    Command.make(
      "prune",
      {
        db,
        olderThan: Flag.String("older-than").pipe(Flag.withDescription("An age, such as 12h or 30d; 0 is all")),
        json
      },
      lazily(async () => (await runsCommands()).prune)
    ).pipe(Command.withDescription("Delete the runs that ended long enough ago")),
    Command.make(
      "check",
      {
        files: Argument.atLeast(argument("module", "A module whose default, `agent` or `agents` export has them"), 1),
        db,
        json
      },
      lazily(async () => (await runsCommands()).check)
    ).pipe(Command.withDescription("List the open runs that a module's agents could not go on with"))
  ])
)

/** Does what the arguments say. */
export const troupe: (args: ReadonlyArray<string>) => Effect.Effect<void, unknown, Command.Environment> =
  Command.runWith(
    Command.make("troupe").pipe(
      Command.withDescription("Try, serve and watch agents"),
      Command.withSubcommands([card, tools, call, run, serve, mcp, timeline, runs])
    ),
    { version }
  )
