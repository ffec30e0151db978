import { setTimeout as sleep } from 'node:timers/promises';

/** Waits, unless `signal` cuts that short. Returns whether the whole time passed. */
export const pause = (ms: number, signal: AbortSignal | undefined): Promise<boolean> =>
  sleep(ms, true, { signal }).catch(() => false);

/** An SDK client's `requestHandler`. By default a client waits for ever, and only warns once a time limit has passed. */
export const answerWithin = (requestTimeout: number, connectionTimeout = 5000) => ({
  connectionTimeout,
  requestTimeout,
  throwOnRequestTimeout: true,
});

/**
 * Settings for a busy SDK client whose caller does its own retries. The time limit is set here because any option to a
 * call, even an abort signal, makes the SDK build its middleware anew.
 */
export const oneAttemptWithin = (timeoutMs: number) => ({
  maxAttempts: 1,
  cacheMiddleware: true,
  requestHandler: { ...answerWithin(timeoutMs, timeoutMs), socketTimeout: timeoutMs },
});
