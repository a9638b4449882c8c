/** Counts the requests that run, and holds them to `maxConcurrency` where that is set. */

interface Settings {
  readonly maxConcurrency: number | undefined;
  readonly observeOnly: boolean;
}

export class FixedLimit {
  running = 0;
  readonly #settings: Settings;
  readonly #onRoom: () => void;
  /** Slow uploads, which take no place. */
  readonly #aside = new Set<object>();
  /** Those of them that have come to their end and wait for a place, oldest first. */
  readonly #returning = new Map<object, () => void>();

  constructor(settings: Settings, onRoom: () => void) {
    this.#settings = settings;
    this.#onRoom = onRoom;
  }

  get shareWithOneMore(): number {
    return (this.running - this.#aside.size + 1) / (this.#settings.maxConcurrency ?? Infinity);
  }

  get hasRoom(): boolean {
    return this.shareWithOneMore <= 1;
  }

  enter(): void {
    this.running++;
  }

  leave(request: object): void {
    this.running--;
    if (this.#aside.size > 0) this.#bringBack(request, this.#returning.get(request));
    this.fillPlaces();
  }

  /** A few slow uploads must not take all places, while the server has nothing to do. */
  putAside(request: object): void {
    this.#aside.add(request);
    this.fillPlaces();
  }

  /** Calls `goOn` once it has a place again. It has begun, so it goes before all that wait and is never refused. */
  takeBack(request: object, goOn: () => void): void {
    if (!this.#aside.has(request)) return goOn();
    this.#returning.set(request, goOn);
    this.fillPlaces();
  }

  fillPlaces(): void {
    if (this.#returning.size > 0) {
      for (const [request, goOn] of this.#returning) {
        if (!this.hasRoom && !this.#settings.observeOnly) break;
        this.#bringBack(request, goOn);
      }
    }
    this.#onRoom();
  }

  #bringBack(request: object, goOn: (() => void) | undefined): void {
    this.#aside.delete(request);
    this.#returning.delete(request);
    goOn?.();
  }
}
