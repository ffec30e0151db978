import type { Command } from 'commander';
import { recordRestore } from '../../operations/restore.js';
import type { Session } from '../session.js';

export function restoredCommand(program: Command, session: Session): void {
  program
    .command('restored')
    .description('after a restore to an earlier point, keep new events apart from the lost ones')
    .option('--nothing-lost', 'the copy has every event that was ever committed, so versions just carry on')
    .action(async ({ nothingLost = false }: { nothingLost?: boolean }) => {
      const db = await session.database();
      if (!nothingLost) {
        await session.confirm(
          'Versions that the outbox assigns will jump to 13 digits or more, past any that was lost.',
        );
      }
      const { firstVersion } = await recordRestore(db, { operator: session.operator, nothingLost });
      session.output.result({ firstVersion }, [
        nothingLost ? 'Versions carry on.' : `Assigned versions now start at ${firstVersion}.`,
        session.output.hint('Check the rest with: outbox doctor'),
      ]);
    });
}
