import { hash } from "node:crypto";

const MAX_LOAD = 0.85;
const GROWTH = 1.5;

/**
 * A `Map<string, number>` that keeps 64 bits of each key's hash in place of the key: about 24 bytes an entry, outside
 * the JavaScript heap. Among a million keys, two collide once in 30 million tables.
 */
export class NumberTable {
  #hashes = new BigUint64Array(1024);
  #values = new Float64Array(1024);
  #size = 0;

  get(key: string): number | undefined {
    const slot = this.#slotOf(hashOf(key));
    return this.#hashes[slot] ? this.#values[slot] : undefined;
  }

  set(key: string, value: number): void {
    if (this.#size > this.#hashes.length * MAX_LOAD) this.#grow();
    this.#put(hashOf(key), value);
  }

  #put(keyHash: bigint, value: number): void {
    const slot = this.#slotOf(keyHash);
    if (!this.#hashes[slot]) this.#size++;
    this.#hashes[slot] = keyHash;
    this.#values[slot] = value;
  }

  #slotOf(keyHash: bigint): number {
    let slot = Number(keyHash % BigInt(this.#hashes.length));
    while (this.#hashes[slot] && this.#hashes[slot] !== keyHash) slot = (slot + 1) % this.#hashes.length;
    return slot;
  }

  #grow(): void {
    const [hashes, values] = [this.#hashes, this.#values];
    this.#hashes = new BigUint64Array(Math.ceil(hashes.length * GROWTH));
    this.#values = new Float64Array(this.#hashes.length);
    this.#size = 0;
    for (const [slot, keyHash] of hashes.entries()) if (keyHash) this.#put(keyHash, values[slot] ?? 0);
  }
}

/** Never zero, which marks an empty slot. */
function hashOf(key: string): bigint {
  return BigInt(`0x${hash("sha256", key).slice(0, 16)}`) || 1n;
}
