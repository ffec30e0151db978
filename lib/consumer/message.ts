import { DISCARDED_TYPE, ERASED_HEADER } from '../event/envelope.js';
import { EVENT_LIMITS } from '../event/event.js';
import { parseJson } from '../event/json.js';
import { DeadLetterError } from './errors.js';

export interface Aggregate {
  readonly aggregateType: string;
  readonly aggregateId: string;
}

/** A message body, checked and taken apart. */
export interface Message extends Aggregate {
  readonly body: string;
  readonly source: string;
  readonly eventId: string;
  readonly eventType: string;
  readonly version: bigint;
  /** The version that a strict consumer must have applied first. Absent if it is never sent one. */
  readonly awaitedVersion?: bigint;
  /** It has earlier versions, and the subscription may never be sent them. */
  readonly startsHere: boolean;
  readonly schemaVersion: number;
  readonly time: Date;
  readonly headers: Readonly<Record<string, string>>;
  readonly payload: unknown;
  /** An operator discarded or erased the event, so there is nothing for a handler. */
  readonly tombstone: boolean;
  /** A tombstone, or what the consumer's hook fetched. It fills a version, but says nothing of the real content. */
  readonly substitute: boolean;
}

const foreign = (problem: string, detail?: string) =>
  new DeadLetterError(`The message is not an outbox event: ${problem}.`, detail);

/** Throws a `DeadLetterError` for a body that no relay could have sent. */
export function readMessage(body: string): Message {
  const envelope = readObject(body, 'its body');
  const text = (name: string, maxLength: number) => {
    const value = envelope[name];
    if (typeof value === 'string' && value !== '' && [...value].length <= maxLength) return value;
    throw foreign(`${name} must be text of 1 to ${maxLength} characters`);
  };
  const version = (name: string) => {
    const value = envelope[name];
    if (typeof value === 'string' && /^\d{1,19}$/.test(value) && BigInt(value) <= EVENT_LIMITS.aggregateVersion)
      return BigInt(value);
    throw foreign(`${name} must be a whole number written as text`);
  };

  if (envelope.specversion !== '1.0') throw foreign('it is no CloudEvents 1.0 document');
  if (!('data' in envelope)) throw foreign('it has no data');
  const { schemaversion: schemaVersion = 1, headers: headersJson = '{}' } = envelope;
  if (typeof schemaVersion !== 'number' || !Number.isInteger(schemaVersion)) {
    throw foreign('schemaversion must be a whole number');
  }
  const time = new Date(text('time', 40));
  if (Number.isNaN(time.getTime())) throw foreign('time is no date');
  const startsHere = envelope.startshere === true;
  const headers = readObject(String(headersJson), 'headers') as Record<string, string>;
  const tombstone = envelope.type === DISCARDED_TYPE || ERASED_HEADER in headers;

  const message: Message = {
    body,
    source: String(envelope.source),
    // A derived id can outgrow the limit on one that a producer supplies.
    eventId: text('id', 2 * EVENT_LIMITS.eventIdLength),
    eventType: text('type', EVENT_LIMITS.eventTypeLength),
    aggregateType: text('aggregatetype', EVENT_LIMITS.aggregateTypeLength),
    aggregateId: text('subject', EVENT_LIMITS.aggregateIdLength),
    version: version('aggregateversion'),
    awaitedVersion: startsHere || envelope.previousversion === undefined ? undefined : version('previousversion'),
    startsHere,
    schemaVersion,
    time,
    headers,
    payload: envelope.data,
    tombstone,
    substitute: tombstone || 'fetched' in envelope,
  };
  if ((message.awaitedVersion ?? -1n) >= message.version)
    throw foreign('previousversion must be below aggregateversion');
  return message;
}

/** The same message with one of the two notes that a consumer makes itself. */
export const withNote = (body: string, note: 'fetched' | 'startshere') =>
  readMessage(`${body.trimEnd().slice(0, -1)},"${note}":true}`);

function readObject(json: string, what: string): Record<string, unknown> {
  let value: unknown;
  try {
    value = parseJson(json);
  } catch (error) {
    throw foreign(`${what} is not JSON, or was cut short`, String(error));
  }
  if (typeof value !== 'object' || value === null) throw foreign(`${what} is not a JSON object`);
  return value as Record<string, unknown>;
}

/** What a log line may say about a message. */
export const logFields = (message: Message) => ({
  eventId: message.eventId,
  eventType: message.eventType,
  aggregateType: message.aggregateType,
  aggregateId: message.aggregateId,
  aggregateVersion: String(message.version),
  correlationId: message.headers.correlationId,
  traceparent: message.headers.traceparent,
});
