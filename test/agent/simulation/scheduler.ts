import { type Fiber, Scheduler } from "effect"

/**
 * Sees every fiber of a run, detached ones included. It runs them on microtasks, so that all work has come to rest each
 * time the test clock moves, and a seed always gives the same interleaving.
 */
export const makeScheduler = (slice: number, onTurn: () => void) => {
  const fibers = new Set<Fiber.Fiber<unknown, unknown>>()
  let grace = 0
  const dispatch = (task: () => void) => {
    let cancelled = false
    queueMicrotask(() => {
      onTurn()
      if (!cancelled) task()
    })
    return () => void (cancelled = true)
  }
  const base = new Scheduler.MixedScheduler("async", dispatch)
  const scheduler: Scheduler.Scheduler = {
    executionMode: "async",
    makeDispatcher: () => base.makeDispatcher(),
    shouldYield: (fiber) => (fibers.add(fiber), grace-- <= 0 && fiber.currentOpCount >= slice)
  }
  return {
    scheduler,
    fibers,
    /** Lets a model's reply reach the runtime, which cannot count one that is interrupted before it has returned. */
    handOver: () => void (grace = 12)
  }
}
