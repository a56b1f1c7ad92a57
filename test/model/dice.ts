/** Seeded chance (xorshift). The same seed gives the same history. */
export class Dice {
  #state: number;

  constructor(seed: number) {
    this.#state = Math.imul(seed, 0x9e3779b1) || 1;
    for (let round = 0; round < 8; round++) this.fraction();
  }

  /** From 0 up to 1, as Math.random. */
  fraction(): number {
    this.#state ^= this.#state << 13;
    this.#state ^= this.#state >>> 17;
    this.#state ^= this.#state << 5;
    return (this.#state >>> 0) / 2 ** 32;
  }

  chance(probability: number): boolean {
    return this.fraction() < probability;
  }

  /** Both ends included. */
  between(least: number, most: number): number {
    return least + Math.floor(this.fraction() * (most - least + 1));
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)];
  }

  /** One of the choices with this probability, and otherwise nothing. */
  maybe<T>(probability: number, ...choices: T[]): T | undefined {
    return this.chance(probability) ? this.pick(choices) : undefined;
  }
}
