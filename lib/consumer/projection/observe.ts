import pLimit from 'p-limit';
import { OutboxError } from '../../errors.js';
import { parseJson } from '../../event/json.js';
import { AT_ONCE, type Control, type Expectation, type Observation } from '../control.js';
import type { Invocation } from '../invocation.js';
import { describeWithoutPayload } from '../redact.js';

const PROBLEM_LENGTH = 300;

const asNumber = (version: string | null | undefined) => BigInt(version ?? -1);

/** Compares one space with what the authority expects of it. */
export async function observe<Tools>(
  { space, expected, invariant }: Parameters<Control['observe']>[0],
  { store, settings, deadline }: Invocation<Tools>,
): Promise<Observation[]> {
  const { projection } = settings;
  const reachedBy = (some: readonly Expectation[]) =>
    store.reached(
      space,
      some.map(({ aggregateType, aggregateId, eventId, version }) => ({
        aggregateType,
        aggregateId,
        eventId,
        version,
      })),
    );

  async function check({ aggregateType, aggregateId, payload }: Expectation): Promise<boolean | string> {
    if (!invariant || !projection?.invariant) return true;
    const state = payload === null ? undefined : parseJson(payload);
    try {
      return await deadline.forHandler(
        () => projection.invariant?.({ aggregateType, aggregateId, state }, { ...store.reader, space }) ?? false,
      );
    } catch (error) {
      const aggregate = `${JSON.stringify(aggregateType)} ${JSON.stringify(aggregateId)}`;
      throw new OutboxError(`The invariant threw on ${aggregate}: ${describeWithoutPayload(error, state)}`);
    }
  }

  const before = await reachedBy(expected);
  const observations = await pLimit(AT_ONCE).map(expected, async (one, index): Promise<Observation | undefined> => {
    const reached = before[index] ?? null;
    if (asNumber(reached) < asNumber(one.neededVersion)) return { reached, verdict: 'behind' };
    if (asNumber(reached) > asNumber(one.version)) return { reached, verdict: 'moved' };
    if (index > 0 && !deadline.allowsAnother) return undefined;
    const answer = await check(one);
    if (answer === true) return { reached, verdict: 'agrees' };
    // The invariant may have seen the writes of an event that came meanwhile.
    const [after = null] = await reachedBy([one]);
    if (after !== reached) return { reached: after, verdict: 'moved' };
    return { reached, verdict: 'invariant', problem: typeof answer === 'string' ? storable(answer) : undefined };
  });
  const unanswered = observations.indexOf(undefined);
  return observations.slice(0, unanswered < 0 ? undefined : unanswered).filter((each) => each !== undefined);
}

const storable = (text: string) => text.slice(0, PROBLEM_LENGTH).replace(/[\0\p{Surrogate}]/gu, '\uFFFD');
