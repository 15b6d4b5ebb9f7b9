import type * as Duration from "effect/Duration"
import * as Schedule from "effect/Schedule"

/** The default waits before a retry or a restart: doubling from 200 ms to 10 s. */
export const backoff: Schedule.Schedule<Duration.Duration> = Schedule.min([
  Schedule.exponential("200 millis"),
  Schedule.spaced("10 seconds")
])
