// A module for `troupe runs check`, whose agent's tool has another name than the runner's.
import { Effect } from "effect"
import { clerkWith, refunding } from "./kit.ts"

export default Effect.succeed(clerkWith(refunding([], "pay_back")))
