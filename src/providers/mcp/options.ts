/**
 * The option types of `Mcp`, apart from the client and the server, which are loaded on first use.
 */
import type * as Duration from "effect/Duration"
import type * as Redacted from "effect/Redacted"
import type { Authenticate } from "../../http/authenticate.ts"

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

export interface ModuleOptions {
  /** Describes the module. Default: the server's own description, or its name. */
  readonly description?: string | undefined
  /**
   * For each call (default: 120 seconds, or no limit if there is an `idleTimeout`), and for starting and listing the
   * tools (default: 60 seconds).
   */
  readonly timeout?: Duration.Input | undefined
  /** How long a call may go without progress from the server. Default: no limit. */
  readonly idleTimeout?: Duration.Input | undefined
  /** If the server is down, gives a module with no tools, which toolboxes list as skipped. Default: off. */
  readonly optional?: boolean | undefined
}

/** Where an MCP server is, and how to use it. */
export type ConnectOptions = (StdioTarget | HttpTarget) & ModuleOptions

/** What is used of a `Client` of `@modelcontextprotocol/sdk` 1 or `@modelcontextprotocol/client` 2. */
export interface SdkClient {
  readonly transport?: { onmessage?: unknown } | undefined
  getServerVersion(): unknown
  getServerCapabilities(): { readonly tools?: unknown } | undefined
  request(request: { readonly method: string }, resultSchema: unknown, options?: unknown): Promise<unknown>
  callTool(params: { readonly name: string }, options?: unknown): Promise<unknown>
  getProtocolEra?(): unknown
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
  /**
   * Gives the caller's identity (its principal), or nothing to refuse it with HTTP 401. Sessions and approvals belong to
   * their principal, and a tool reads it from `AgentServer.principal`. Default: anyone who can connect may call.
   */
  readonly authenticate?: Authenticate | undefined
}

/** A server that is listening. */
export interface HttpServer {
  /** The port that it took. */
  readonly port: number
  /** Where this machine reaches it. */
  readonly url: string
}
