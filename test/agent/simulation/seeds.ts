const { SIMULATION_SEED: only, SIMULATION_SEEDS: count = 200, SIMULATION_STRIDE: stride = 1 } = process.env

export const firstSeeds = (length: number, apart = 1) => Array.from({ length }, (_, index) => index * apart)

/** The seeds to play: the one in `SIMULATION_SEED`, or `SIMULATION_SEEDS` of them, `SIMULATION_STRIDE` apart. */
export const seeds = only === undefined ? firstSeeds(Number(count), Number(stride)) : [Number(only)]

/** Whether the seeds are enough, and varied enough, to expect every kind of run among them. */
export const isSurvey = seeds.length >= 200 && Number(stride) === 1

export const howToRepeat = "to play one seed alone, run SIMULATION_SEED=<seed> npm test -- simulation"
