import pg from 'pg';
import { pause } from '../waiting.js';
import type { SignIn } from './pg-sign-in.js';

const RECONNECT_MS = 2000;

/** Listens on a connection of its own. Notifications are hints, so a broken connection is only replaced. */
export function listen(signIn: SignIn, channel: string, onNotification: () => void): () => Promise<void> {
  const stop = new AbortController();
  let client: pg.Client | undefined;

  async function listenUntilBroken(config: pg.ClientConfig): Promise<void> {
    stop.signal.throwIfAborted();
    const opened = new pg.Client(config).on('notification', onNotification).on('error', () => {});
    const ended = new Promise((resolve) => opened.once('end', resolve));
    client = opened;
    try {
      await opened.connect();
      await opened.query(`LISTEN ${pg.escapeIdentifier(channel)}`);
      await ended;
    } finally {
      void opened.end();
    }
  }

  void (async () => {
    while (!stop.signal.aborted) {
      await signIn(listenUntilBroken).catch(() => {});
      await pause(RECONNECT_MS, stop.signal);
    }
  })();

  return async () => {
    stop.abort();
    // Not awaited: a dead peer never answers, and the caller may be close to its deadline.
    void client?.end();
  };
}
