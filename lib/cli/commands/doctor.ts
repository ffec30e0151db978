import type { Command } from 'commander';
import { recordActs } from '../../operations/audit.js';
import { type CheckResult, examine } from '../../operations/doctor/doctor.js';
import type { Session } from '../session.js';
import { count } from '../text.js';

export function doctorCommand(program: Command, session: Session): void {
  program
    .command('doctor')
    .description('check the schema, grants, queues, relay and vacuum; exits with 1 on a problem')
    .option('--fix', 'mend what takes no judgement, such as a lagging sequence')
    .action(async ({ fix }: { fix?: boolean }) => {
      const db = await session.connect();
      const look = () => examine(db, (check) => session.output.progress(`Checking ${check}`));
      const before = await look();
      const mendable = fix ? findingsOf(before).filter((finding) => finding.fix) : [];
      for (const finding of mendable) await finding.fix?.();
      const fixed = mendable.map(({ message }) => message);
      // Only now, because the audit log's own sequence may have been among them.
      for (const detail of fixed) await recordActs(db, { operator: session.operator, action: 'doctor --fix', detail });

      const checks = fixed.length > 0 ? await look() : before;
      const problems = findingsOf(checks).filter(({ level }) => level === 'problem').length;
      if (problems > 0) session.exitCode = 1;
      session.output.result({ ok: problems === 0, fixed, checks }, [
        ...fixed.map((message) => `fixed    ${message}`),
        ...checks.flatMap(describe).map(session.output.hint),
        '',
        problems > 0 ? `Found ${count(problems, 'problem')}.` : 'Found no problem.',
      ]);
    });
}

const findingsOf = (checks: readonly CheckResult[]) => checks.flatMap(({ findings }) => findings);

const describe = ({ check, findings }: CheckResult): string[] =>
  findings.length === 0
    ? [`ok       ${check}`]
    : findings.flatMap(({ level, message, mend }) => [`${level}  ${check}: ${message}`, `         Mend: ${mend}`]);
