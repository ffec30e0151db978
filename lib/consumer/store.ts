import type { OpenInbox } from './inbox.js';
import type { Aggregate } from './message.js';
import type { Copies } from './projection/copies.js';

/** Asks for an aggregate's version or, with `eventId`, whether that event of that `version` has a marker. */
export interface Question extends Aggregate {
  readonly eventId?: string;
  readonly version?: string | null;
}

/** What an inbox offers across its spaces. */
export interface InboxStore<Tools> {
  readonly open: OpenInbox<Tools>;
  readCopies(subscription: string): Promise<Copies>;
  /** Returns false if the stored revision is not the one before. */
  writeCopies(subscription: string, copies: Copies): Promise<boolean>;
  /** For each question a version in decimal, or null. */
  reached(space: string, questions: readonly Question[]): Promise<(string | null)[]>;
  /** Commits all that `work` applies at once, which is faster. Absent if the inbox cannot. */
  together?<Result>(work: (open: OpenInbox<Tools>) => Promise<Result>): Promise<Result>;
  /** What an invariant reads the copy through. */
  readonly reader: object;
}
