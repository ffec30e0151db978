import type { Command } from 'commander';
import type { Hop } from '../../operations/verify/hop.js';
import { seconds } from '../arguments.js';
import type { Session } from '../session.js';
import { count } from '../text.js';

// The first relay after a deploy can take this long.
const DEFAULT_WAIT_SECONDS = 120;

export function verifyCommand(program: Command, session: Session): void {
  program
    .command('verify')
    .description('send a canary through the deployment and report each hop; exits with 1 if one fails')
    .option('--wait <duration>', 'how long the canary may take', seconds, DEFAULT_WAIT_SECONDS)
    .action(async ({ wait }: { wait: number }) => {
      const { verify } = await import('../../operations/verify/verify.js');
      const hops = await verify(await session.database(), {
        waitSeconds: wait,
        stopSignal: () => session.terminal.stopSignal(),
        wakes: (await session.target()).deployment?.database.wakes,
        onProgress: session.output.progress,
      });
      const total = (wanted: Hop['status']) => hops.filter(({ status }) => status === wanted).length;
      if (total('failed') > 0) session.exitCode = 1;
      session.output.result({ ok: total('failed') === 0, hops }, [
        ...hops.flatMap(describe).map(session.output.hint),
        '',
        `${count(total('ok'), 'hop')} passed, ${total('failed')} failed, ${total('skipped')} skipped.`,
      ]);
    });
}

const describe = ({ hop, subscription, status, detail, mend }: Hop): string[] => [
  `${status.padEnd(9)}${subscription ? `${subscription} ${hop}` : hop}: ${detail}`,
  ...(mend ? [`         Mend: ${mend}`] : []),
];
