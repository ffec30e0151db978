import { OutboxError } from '../errors.js';

/** Shares out the time left in an invocation, so that it ends with an answer and not with a timeout. */
export class Deadline {
  readonly #handlers = new AbortController();
  readonly #handlersEnd: number;
  readonly #marginMs: number;
  #slowestMs = 0;

  constructor(readonly totalMs?: number) {
    const remainingMs = totalMs ?? Number.POSITIVE_INFINITY;
    this.#marginMs = Math.min(2000, remainingMs / 5);
    this.#handlersEnd = performance.now() + remainingMs - this.#marginMs;
  }

  get signal(): AbortSignal {
    return this.#handlers.signal;
  }

  /** Whether a handler as slow as the slowest so far would still finish. */
  get allowsAnother(): boolean {
    return !this.signal.aborted && performance.now() + this.#slowestMs < this.#handlersEnd;
  }

  /** Waits for a user's code until the margin begins. */
  async forHandler<Result>(work: () => Result): Promise<Awaited<Result>> {
    this.signal.throwIfAborted();
    const start = performance.now();
    const result = await this.#until(this.#handlersEnd, work());
    this.#slowestMs = Math.max(this.#slowestMs, performance.now() - start);
    return result;
  }

  /** Waits a little longer, so that an inbox can roll back a handler that was given up. */
  forInbox<Result>(work: Promise<Result>): Promise<Result> {
    return this.#until(this.#handlersEnd + this.#marginMs * 0.25, work);
  }

  forDeadLetter<Result>(work: Promise<Result>): Promise<Result> {
    return this.#until(this.#handlersEnd + this.#marginMs * 0.9, work);
  }

  async #until<Result>(end: number, work: Result): Promise<Awaited<Result>> {
    if (end === Number.POSITIVE_INFINITY) return await work;
    let timer: NodeJS.Timeout | undefined;
    const expiry = new Promise<never>((_, reject) => {
      const expire = () => {
        const error = new OutboxError(
          `It did not finish in the ${((this.totalMs as number) - this.#marginMs).toFixed()} ms that the Lambda's timeout leaves a batch. Raise the function's timeout.`,
        );
        reject(error);
        this.#handlers.abort(error);
      };
      timer = setTimeout(expire, Math.max(0, end - performance.now()));
    });
    return await Promise.race([work, expiry]).finally(() => clearTimeout(timer));
  }
}
