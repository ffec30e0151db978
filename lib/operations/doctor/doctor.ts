import type { Database } from '../../database/database.js';
import { describeError } from '../../errors.js';
import { checkCdc } from './cdc.js';
import type { Check, Finding } from './finding.js';
import { checkPartitions } from './partitions.js';
import { checkProgress } from './progress.js';
import { checkQueues } from './queues.js';
import { checkCopy, checkIdentities, checkPositions, checkRelayRows } from './restore.js';
import { checkGrants, checkSchema, checkTriggers } from './schema.js';
import { checkVacuum } from './vacuum.js';

const CHECKS: Record<string, Check> = {
  triggers: checkTriggers,
  grants: checkGrants,
  positions: checkPositions,
  ids: checkIdentities,
  restore: checkCopy,
  leases: checkRelayRows,
  queues: checkQueues,
  progress: checkProgress,
  cdc: checkCdc,
  partitions: checkPartitions,
  vacuum: checkVacuum,
};

export interface CheckResult {
  readonly check: string;
  readonly findings: Finding[];
}

/** Runs every check, and changes nothing. One that cannot run is a finding, and stops no other. */
export async function examine(db: Database, onCheck?: (name: string) => void): Promise<CheckResult[]> {
  const schema = await checkSchema(db);
  const results = [{ check: 'schema', findings: schema }];
  if (schema.some(({ level }) => level === 'problem')) return results;
  for (const [check, run] of Object.entries(CHECKS)) {
    onCheck?.(check);
    const findings = await run(db).catch((error: unknown): Finding[] => [
      {
        level: 'problem',
        message: `This check could not run (${describeError(error)}).`,
        mend: "sign in as the schema's owner, and try again",
      },
    ]);
    results.push({ check, findings });
  }
  return results;
}
