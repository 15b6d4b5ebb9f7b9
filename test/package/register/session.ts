import type {} from "effect-troupe"

export interface Session {
  readonly userId: string
  readonly isAdmin: boolean
}

declare module "effect-troupe" {
  interface Register {
    context: Session
  }
}
