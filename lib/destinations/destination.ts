import { oneAttemptWithin } from '../waiting.js';

/** One event, ready to send. */
export interface Message {
  readonly body: string;
  readonly bytes: number;
  readonly source: string;
  readonly eventId: string;
  readonly eventType: string;
  readonly aggregateType: string;
  readonly aggregateId: string;
  /** 0 for a first delivery. Messages with other values must not be taken for duplicates of it or of each other. */
  readonly generation: number;
}

/** `rejected` is the event's fault and ends in parking. `failed` is the broker's, and is retried for ever. */
export type Outcome =
  { readonly status: 'accepted' } | { readonly status: 'rejected' | 'failed'; readonly error: string };

export const ACCEPTED: Outcome = { status: 'accepted' };

export interface Destination {
  /** The most that one call may carry. */
  readonly batchLimit: { readonly count: number; readonly bytes: number };
  /** Resolves to one outcome for each message, in order. Throws when the whole call failed or its result is unknown. */
  send(messages: readonly Message[]): Promise<Outcome[]>;
  /** About how many messages wait for its consumer, and how many that is working on. Absent if nothing waits there. */
  backlog?(abortSignal: AbortSignal): Promise<{ waiting: number; inFlight: number }>;
  close(): void;
}

/** A kind of destination. `Settings` is what a subscription stores. */
export interface DestinationKind<Settings> {
  /** What people call one, such as `queue`. */
  readonly noun: string;
  /** Throws an `OutboxError` if no event could ever be delivered with these settings. */
  check(settings: Settings): void;
  /** The queue or bus, for people to read. */
  address(settings: Settings): string;
  /** Absent unless the settings name one. */
  region(settings: Settings): string | undefined;
  /** No call may keep its connection for longer than `timeoutMs`. */
  open(settings: Settings, timeoutMs: number): Promise<Destination>;
}

/** The most calls that a relay has in flight to one destination. */
export const MAX_CALLS_IN_FLIGHT = 64;

/** The relay does its own retries, with order in mind. */
export function clientSettings(timeoutMs: number) {
  const { requestHandler, ...settings } = oneAttemptWithin(timeoutMs);
  const agent = { keepAlive: true, maxSockets: MAX_CALLS_IN_FLIGHT };
  return { ...settings, requestHandler: { ...requestHandler, httpAgent: agent, httpsAgent: agent } };
}
