/** One step of an event's way, and what became of the canary there. */
export interface Hop {
  /** `commit`, `relay`, the destination's noun, `consumer` or `inbox`. */
  readonly hop: string;
  readonly subscription?: string;
  /** `skipped` proves nothing either way. */
  readonly status: 'ok' | 'failed' | 'skipped';
  readonly detail: string;
  /** What an operator should do about a failure. */
  readonly mend?: string;
}

export type Outcome = Pick<Hop, 'status' | 'detail' | 'mend'>;

export const ok = (detail: string): Outcome => ({ status: 'ok', detail });
export const skipped = (detail: string): Outcome => ({ status: 'skipped', detail });
export const failed = (detail: string, mend: string): Outcome => ({ status: 'failed', detail, mend });
