/**
 * What must hold of every run that is suspended, killed or cancelled.
 */
export const promises = {
  ends: "every run ends, without a defect",
  unsafeOnce: "no unsafe call runs twice",
  finishedOnce: "no step runs twice, unless a kill cut it off",
  outcomeUnknown: "only an unsafe call that a kill cut off has an unknown outcome",
  ownAnswer: "each question gets its own answer",
  ownResult: "a call has its own result, and the same one in every replay",
  approved: "what a person approved is what runs",
  pending: "the pending requests are those that can be reached",
  staysPending: "a request stays pending until it is answered",
  answerable: "a request can be answered as soon as its event is read",
  sameResult: "the result, messages and usage are those of an unbroken run",
  sameEvents: "the events are those of an unbroken run",
  tokens: "each token is counted once",
  cost: "each token's cost is counted once",
  hookOnce: "a hook is not asked again for an answer that was recorded",
  sameAnswer: "a hook's answer never changes on replay",
  steeredOnce: "each steered message is in the history exactly once",
  unseen: "a refused answer or message is in no event and no conversation",
  answersTurn: "a model is never asked to go on from its own reply",
  eventsOnce: "no event comes twice",
  askedAt: "a step's askedAt is when its model was asked",
  restarts: "maxRestarts is not renewed",
  cancelKeeps: "a cancelled run has all its messages so far",
  noTasksLeft: "no remote task outlives its run",
  noSecret: "no redacted secret is stored or read",
  noUncut: "no uncut result is stored or read"
} as const

export type PromiseName = keyof typeof promises
