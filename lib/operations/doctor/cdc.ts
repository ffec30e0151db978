import { slotIsLost, WAL_ALARM_FRACTION } from '../cdc/signals.js';
import { readSignals } from '../signals.js';
import type { Check, Finding } from './finding.js';

export const checkCdc: Check = async (db) => {
  const { cdc } = await readSignals(db);
  if (!cdc) return [];
  const findings: (Finding | false)[] = [
    slotIsLost(cdc) && {
      level: cdc.streaming ? 'warning' : 'problem',
      message: `${cdc.streaming ? 'CDC has just recovered.' : 'CDC is not streaming.'} ${cdc.problem ?? ''}`.trim(),
      mend: cdc.streaming
        ? 'nothing was lost; remove the cause if it recurs'
        : 'give the next relay on pg a minute to make the slot, then read its log. To stay with polling: outbox cdc disable',
    },
    cdc.retainedBytes > cdc.capBytes * WAL_ALARM_FRACTION && {
      level: 'problem',
      message: `The replication slot keeps ${Math.round((cdc.retainedBytes / cdc.capBytes) * 100)}% of the WAL that it may.`,
      mend: 'start a relay, end the oldest open transaction, or outbox cdc disable',
    },
    !cdc.serverHasCap && {
      level: 'warning',
      message: 'While no relay and no maintenance runs, nothing caps the WAL that the slot keeps.',
      mend: 'set the server parameter max_slot_wal_keep_size',
    },
  ];
  return findings.filter((finding) => finding !== false);
};
