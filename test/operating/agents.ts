// A module for `troupe runs check`, with the agent that the runner has.
import { clerkWith, refunding } from "./kit.ts"

export const agents = [clerkWith(refunding())]
