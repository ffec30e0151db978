import type { PutEventsResultEntry } from '@aws-sdk/client-eventbridge';
import { describeError, OutboxError } from '../errors.js';
import { blamingTheCulprit } from './culprit.js';
import { ACCEPTED, clientSettings, type DestinationKind, type Outcome } from './destination.js';

export interface EventBridgeSettings {
  readonly type: 'eventbridge';
  /** The bus's name or ARN. */
  readonly eventBus: string;
}

const ABOUT_CONTENT = /MalformedDetail|InvalidArgument|ValidationException/;
const BUS_TRUSTED_MS = 5000;

export const eventBridge: DestinationKind<EventBridgeSettings> = {
  noun: 'bus',
  address: ({ eventBus }) => eventBus,
  region: ({ eventBus }) => eventBus.split(':')[3],

  check({ eventBus }) {
    if (!/^(arn:aws[\w-]*:events:[a-z0-9-]+:\d{12}:event-bus\/)?[\w./-]{1,256}$/.test(eventBus)) {
      throw new OutboxError(`${JSON.stringify(eventBus)} is neither the name nor the ARN of an event bus.`);
    }
  },

  async open(settings, timeoutMs) {
    const { eventBus } = settings;
    const sdk = await import('@aws-sdk/client-eventbridge');
    const client = new sdk.EventBridgeClient({ ...clientSettings(timeoutMs), region: this.region(settings) });

    // PutEvents reports success for a bus that does not exist, so the bus is looked for first. Looking draws on the
    // account's small quota for managing EventBridge, so one look serves for a while. That loses nothing: a bus can be
    // deleted only after its rules, and from then on its events went nowhere.
    let found: { check: Promise<unknown>; until: number } | undefined;
    function confirmBusExists(): Promise<unknown> {
      if (found && performance.now() < found.until) return found.check;
      const check = client.send(new sdk.DescribeEventBusCommand({ Name: eventBus }));
      found = { check, until: performance.now() + BUS_TRUSTED_MS };
      check.catch(() => {
        found = undefined;
      });
      return check;
    }

    return {
      // A request must stay under 1 MB, counting each entry's source and type as well as its detail.
      batchLimit: { count: 10, bytes: 980_000 },
      send: blamingTheCulprit(ABOUT_CONTENT, async (messages) => {
        const Entries = messages.map(({ source, eventType, body }) => ({
          EventBusName: eventBus,
          Source: source,
          DetailType: eventType,
          Detail: body,
        }));
        await confirmBusExists();
        const reply = await client.send(new sdk.PutEventsCommand({ Entries }));
        return messages.map((_, index) => outcome(reply.Entries?.[index]));
      }),
      close: () => client.destroy(),
    };
  },
};

function outcome(entry: PutEventsResultEntry | undefined): Outcome {
  if (!entry?.ErrorCode) {
    return entry?.EventId ? ACCEPTED : { status: 'failed', error: 'EventBridge gave no result for this entry' };
  }
  const status = ABOUT_CONTENT.test(entry.ErrorCode) ? 'rejected' : 'failed';
  return { status, error: describeError(`${entry.ErrorCode}: ${entry.ErrorMessage}`) };
}
