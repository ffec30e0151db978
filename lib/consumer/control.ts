import type { Copies } from './projection/copies.js';
import type { Ordering } from './settings.js';
import type { Question } from './store.js';

export interface Description {
  readonly subscription: string;
  readonly ordering: Ordering;
  readonly eventTypes?: readonly string[];
  readonly isProjection: boolean;
  readonly snapshot?: string;
  readonly hasInvariant: boolean;
  readonly copies: Copies;
}

export interface Expectation extends Question {
  readonly version: string | null;
  readonly neededVersion: string | null;
  /** JSON text. */
  readonly payload: string | null;
}

export interface Observation {
  readonly reached: string | null;
  /** `moved` is past the expected version, so the invariant could not be checked. */
  readonly verdict: 'agrees' | 'behind' | 'moved' | 'invariant';
  readonly problem?: string;
}

export interface Filling {
  readonly space: string;
  readonly bodies: readonly string[];
  /** The bodies are a snapshot's rows. */
  readonly seeding: boolean;
}

export interface CanaryAnswer {
  readonly subscription: string;
  readonly marked: boolean;
  /** Why the inbox could not be used. */
  readonly problem?: string;
}

/** What `outbox rebuild`, `reconcile` and `verify` ask of a consumer. Each call is safe to repeat. */
export interface Control {
  describe(request: object): Promise<Description>;
  setCopies(copies: Copies): Promise<{ stored: boolean }>;
  /** Applies messages without their effects, for as long as the invocation lasts. */
  fill(request: Filling): Promise<{ finished: boolean; applied: number }>;
  /** Answers for the first expectations, as many as there is time for. */
  observe(request: { space: string; expected: readonly Expectation[]; invariant: boolean }): Promise<Observation[]>;
  /** Writes the outcome of a comparison as a metric. */
  report(request: { diverged: number }): Promise<object>;
  /** Whether a canary has its marker. With `write` the consumer first makes one, to try its inbox. */
  canary(request: { id: string; write?: boolean }): Promise<CanaryAnswer>;
}

/** A call as it reaches the consumer's Lambda handler, in place of an SQS event. */
export interface ControlCall {
  readonly outboxControl: keyof Control;
  readonly request: unknown;
}

export const isControlCall = (input: unknown): input is ControlCall =>
  typeof input === 'object' && input !== null && 'outboxControl' in input;

/** The aggregates that one call works on side by side. It leaves a pool of ten connections some to spare. */
export const AT_ONCE = 8;
