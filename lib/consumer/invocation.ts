import { Applier, type ApplierParts } from './applier.js';
import type { Message } from './message.js';
import type { InboxStore } from './store.js';

/** What one run of a consumer's Lambda handler works with. */
export interface Invocation<Tools> extends Pick<ApplierParts<Tools>, 'handle' | 'settings' | 'deadline'> {
  readonly store: InboxStore<Tools>;
}

export async function openApplier<Tools>(
  { store, handle, settings, deadline }: Invocation<Tools>,
  expected: readonly Message[],
  where: Pick<ApplierParts<Tools>, 'space' | 'rebuilding' | 'onVerdict'>,
): Promise<Applier<Tools>> {
  const inbox = await store.open({ ...settings, space: where.space, timeLimitMs: deadline.totalMs }, expected);
  return new Applier({ inbox, handle, settings, deadline, ...where });
}
