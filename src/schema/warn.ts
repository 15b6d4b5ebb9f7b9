/** Reports something that was worked around, through Node's warning channel. */
export const warn = (message: string): void => process.emitWarning(message, "TroupeWarning")
