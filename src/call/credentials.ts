/** Whether a metadata key is one under which credentials travel. Such an entry is never passed on. */
export const isCredential = (key: string): boolean =>
  /authorization|cookie|api[-_]?key|(auth|access)[-_]token/i.test(key)
