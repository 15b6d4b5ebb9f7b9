/**
 * Who a caller is.
 */
import * as Effect from "effect/Effect"
import { attempt, type Returned } from "../../call/options.ts"
import { describeThrown } from "../../errors/ToolError.ts"
import { mapValues } from "../../schema/json.ts"
import { header, type HttpRequest } from "./exchange.ts"
import { type Refusal, refuse } from "./refusal.ts"

/** What `authenticate` has to go on. */
export interface Credentials {
  /** By lower-case name. */
  readonly headers: Readonly<Record<string, string | undefined>>
  /** The bearer token or the API key, as the security scheme says. */
  readonly token: string | undefined
  /** The IP address at the other end of the socket, which behind a proxy is the proxy's. */
  readonly remoteAddress: string | undefined
}

export type Authenticate = (credentials: Credentials) => Returned<string | false | null | undefined>

/** How the card tells callers to send their credentials. */
export type SecurityScheme = { readonly type: "bearer" } | { readonly type: "apiKey"; readonly header: string }

export interface Security {
  readonly authenticate: Authenticate
  readonly scheme: SecurityScheme
}

export const credentialHeader = (scheme: SecurityScheme): string =>
  scheme.type === "apiKey" ? scheme.header.toLowerCase() : "authorization"

export const securityFields = (
  scheme: SecurityScheme
): { readonly securitySchemes: Record<string, object>; readonly securityRequirements: ReadonlyArray<object> } => ({
  securitySchemes: {
    [scheme.type]:
      scheme.type === "apiKey"
        ? { apiKeySecurityScheme: { location: "header", name: scheme.header } }
        : { httpAuthSecurityScheme: { scheme: "Bearer" } }
  },
  securityRequirements: [{ schemes: { [scheme.type]: { list: [] } } }]
})

const unauthenticated = (scheme: SecurityScheme): Effect.Effect<never, Refusal> => {
  const [challenge, wanted] =
    scheme.type === "apiKey"
      ? ["ApiKey", `API key in the ${scheme.header} header`]
      : ["Bearer", "bearer token in the Authorization header"]
  return refuse("InvalidRequest", `This agent needs a valid ${wanted}`, {
    status: 401,
    headers: { "www-authenticate": challenge }
  })
}

/** The request with its principal, and without the header that proved it. A throw refuses, as token libraries throw. */
export const identify = Effect.fnUntraced(function* (
  { authenticate, scheme }: Security,
  request: HttpRequest,
  timeout: number
): Effect.fn.Return<HttpRequest, Refusal> {
  const { [credentialHeader(scheme)]: _, ...others } = request.headers
  const sent = header(request, credentialHeader(scheme))
  const token = scheme.type === "apiKey" ? sent : /^bearer +(\S.*)$/i.exec(sent ?? "")?.[1]
  const headers = mapValues(request.headers, (value) => (typeof value === "object" ? value.join(", ") : value))
  const principal = yield* attempt(() => authenticate({ headers, token, remoteAddress: request.remoteAddress })).pipe(
    Effect.catch((thrown) => {
      const secret = token || sent
      const cause = secret ? describeThrown(thrown).replaceAll(secret, "…") : describeThrown(thrown)
      return Effect.as(Effect.logWarning(`authenticate failed, so the caller was refused: ${cause}`), undefined)
    }),
    Effect.timeoutOrElse({ duration: timeout, orElse: () => refuse("Busy", "it could not check credentials in time") })
  )
  if (typeof principal === "string" && principal !== "") return { ...request, headers: others, principal }
  if (principal) yield* Effect.logWarning("authenticate must return a string that names the caller, so it was refused")
  return yield* unauthenticated(scheme)
})
