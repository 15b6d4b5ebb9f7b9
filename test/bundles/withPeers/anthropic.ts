import { AnthropicModel } from "effect-troupe/anthropic"
import { roundTrip } from "../roundTrip.ts"

export default () => roundTrip(AnthropicModel.make({ model: "m" }))
