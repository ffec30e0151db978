import { setTimeout as sleep } from 'node:timers/promises';

/** Waits, unless `signal` cuts that short. Returns whether the whole time passed. */
export const pause = (ms: number, signal: AbortSignal | undefined): Promise<boolean> =>
  sleep(ms, true, { signal }).catch(() => false);

/** An SDK client's `requestHandler`. By default a client waits for ever, and only warns once a time limit has passed. */
export const answerWithin = (requestTimeout: number) => ({
  connectionTimeout: Math.min(requestTimeout, 5000),
  requestTimeout,
  throwOnRequestTimeout: true,
});
