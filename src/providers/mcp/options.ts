/**
 * The option types of `Mcp`, apart from the client and the server, which are loaded on first use.
 */
import type * as Duration from "effect/Duration"
import type * as Redacted from "effect/Redacted"

type Secrets = Readonly<Record<string, string | Redacted.Redacted>>

export interface StdioTarget {
  /** The program to start. No shell reads it or its arguments. */
  readonly command: string
  /** Default: none. */
  readonly args?: ReadonlyArray<string> | undefined
  /** Added to the few variables that any program needs, such as `PATH` and `HOME`. The child inherits no others. */
  readonly env?: Secrets | undefined
  /** Where it runs. Default: this process's working folder. */
  readonly cwd?: string | undefined
  readonly url?: undefined
}

export interface HttpTarget {
  /** A Streamable HTTP endpoint. Redirects are not followed. */
  readonly url: string | URL
  /** Sent with each request. Default: none. */
  readonly headers?: Secrets | undefined
  readonly command?: undefined
}

/** Where an MCP server is, and how to use it. */
export type ConnectOptions = (StdioTarget | HttpTarget) & {
  /** Describes the module. Default: the server's own description, or its name. */
  readonly description?: string | undefined
  /** For each call (default: 120 seconds), and for starting and listing the tools (default: 60 seconds). */
  readonly timeout?: Duration.Input | undefined
  /** If the server is down, gives a module with no tools, which toolboxes list as skipped. Default: off. */
  readonly optional?: boolean | undefined
}

/** How a server introduces itself. */
export interface ServeOptions {
  /** The name that clients show. */
  readonly name: string
  /** The version of your server, not of the protocol. */
  readonly version: string
}

/** How a server introduces itself, and where it listens. */
export interface ServeHttpOptions extends ServeOptions {
  /** Default: 0, which picks a free one. */
  readonly port?: number | undefined
  /** Default: `"127.0.0.1"`. */
  readonly host?: string | undefined
}

/** A server that is listening. */
export interface HttpServer {
  /** The port that it took. */
  readonly port: number
  /** Where this machine reaches it. */
  readonly url: string
}
