export {
  contextOverflow,
  dropsConnection,
  endsEarly,
  errorInStream,
  hangs,
  httpError,
  insufficientQuota,
  overloaded,
  rateLimited,
  raw,
  responseFailed,
  serverError,
  stalls
} from "./failures.ts"
export type { Answer, ApiName, Reply, Script, Turn, Usage, Verbatim } from "./script.ts"
export { type ReceivedRequest, type Rejection, type StandIn, type StandInOptions, startStandIn } from "./server.ts"
