import { randomUUID } from 'node:crypto';
import type { Database } from '../../database/database.js';
import { startFunction } from '../../database/start-function.js';
import { describeError } from '../../errors.js';
import { pause } from '../../waiting.js';
import { readSignals } from '../signals.js';
import { commitCanary, lookForCanary, type Sighting, withdrawCanary } from './canary.js';
import { NO_RELAY } from './causes.js';
import { failed, type Hop, type Outcome, ok } from './hop.js';
import { Route } from './route.js';

export interface VerifyOptions {
  readonly waitSeconds: number;
  /** Called just before the commit. Its signal ends the wait early. */
  readonly stopSignal: () => AbortSignal;
  /** The function of an on-demand relay. */
  readonly wakes?: string;
  readonly onProgress: (step: string) => void;
}

const LONGEST_PAUSE_MS = 2000;

/** Sends a canary to each consumer that keeps it from its handler, and reports every hop. */
export async function verify(db: Database, options: VerifyOptions): Promise<Hop[]> {
  const id = `canary-${randomUUID()}`;
  const { subscriptions } = await readSignals(db);
  const routes = subscriptions.filter(({ state }) => state !== 'removed').map((each) => new Route(each, id));
  options.onProgress('Asking the consumers');
  await Promise.all(routes.map((route) => route.prepare()));
  const recipients = routes.filter(({ takesCanary }) => takesCanary).map(({ subscription }) => subscription.id);

  const stopped = options.stopSignal();
  try {
    await commitCanary(db, id, recipients);
  } catch (error) {
    const mend = "sign in to the writer as the schema's owner, and run outbox doctor";
    return [{ hop: 'commit', ...failed(`The canary was not committed: ${describeError(error)}`, mend) }];
  }

  const deadline = performance.now() + options.waitSeconds * 1000;
  try {
    // A commit wakes it only for a delivery. If this fails, the relay's hop says so.
    if (options.wakes && recipients.length === 0) await startFunction(options.wakes).catch(() => {});
    for (let pauseMs = 50; ; pauseMs = Math.min(pauseMs * 1.5, LONGEST_PAUSE_MS)) {
      const last = stopped.aborted || performance.now() >= deadline;
      const seen = await lookForCanary(db, id);
      // A relay that has sent the canary, or tried to, need not be waited for.
      const heartbeat =
        seen.heartbeat || seen.unsent.length < recipients.length || seen.unsent.some(({ error }) => error !== null);
      const sighting = { ...seen, heartbeat };
      await Promise.all(routes.map((route) => route.follow(sighting, last)));
      const relay = relayOutcome(sighting, options);
      if (last || (relay.status === 'ok' && routes.every(({ isSettled }) => isSettled))) {
        const commit = ok(`Committed the event ${id}.`);
        return [{ hop: 'commit', ...commit }, { hop: 'relay', ...relay }, ...routes.flatMap(({ hops }) => hops)];
      }
      options.onProgress(heartbeat ? 'Following the canary' : 'Waiting for a relay');
      await pause(pauseMs, stopped);
    }
  } finally {
    await withdrawCanary(db, id);
  }
}

function relayOutcome({ heartbeat, streamed }: Sighting, { wakes }: VerifyOptions): Outcome {
  if (!heartbeat) return wakes ? NO_RELAY.onDemand : NO_RELAY.scheduled;
  if (streamed === false) return failed('The relay has not read the slot as far as the canary.', 'outbox doctor');
  return ok(streamed ? 'A relay has read the slot past the canary.' : 'A relay has been at work since the commit.');
}
