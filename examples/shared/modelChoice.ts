const keys = { openai: ["OPENAI_API_KEY"], anthropic: ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"] }

export interface ModelChoice {
  readonly provider: keyof typeof keys
  readonly model: string
}

/** Reads the `<provider>:<id>` of `--model`, and checks that the provider's key is set. */
export const readModelChoice = (choice: string): ModelChoice => {
  const [, provider, model = ""] = /^(\w+):(\S+)$/.exec(choice) ?? []
  if (provider !== "openai" && provider !== "anthropic") {
    throw new Error(`--model takes openai:<id> or anthropic:<id>, not ${JSON.stringify(choice)}`)
  }
  if (!keys[provider].some((key) => process.env[key]?.trim())) {
    throw new Error(`set ${keys[provider].join(" or ")} to use ${choice}, or leave --model out to run offline`)
  }
  return { provider, model }
}
