import { type Command, Option } from 'commander';
import { OutboxError } from '../../errors.js';
import type { Link } from '../../operations/consumer-link.js';
import { build, verify } from '../../operations/rebuild/build.js';
import { chooseSource, findRebuild, type Rebuild, type Source, startRebuild } from '../../operations/rebuild/record.js';
import { awaitOldCopy, cancelRebuild, finishRebuild, pointReaders } from '../../operations/rebuild/switch.js';
import {
  type ConsumerAccess,
  confirmQuery,
  describeReconciliation,
  openLink,
  withConsumerAccess,
} from '../consumer-access.js';
import { table } from '../output.js';
import type { Session } from '../session.js';
import { count } from '../text.js';

const STEPS = {
  switch: 'once it is built and verified, point readers at the new copy',
  undo: 'point readers back at the old copy',
  finish: 'stop maintaining the old copy; this cannot be undone',
  cancel: 'give up the new copy',
  status: 'show how far it is',
};
type Options = ConsumerAccess & { readonly from?: Source } & { readonly [Step in keyof typeof STEPS]?: boolean };

export function rebuildCommand(program: Command, session: Session): void {
  const command = program
    .command('rebuild <name>')
    .description('fill a second copy of a projection beside the live one; repeat it to resume')
    .addOption(new Option('--from <source>', 'default: history while it is whole').choices(['history', 'snapshot']));
  for (const [step, description] of Object.entries(STEPS)) {
    const others = [...Object.keys(STEPS).filter((other) => other !== step), ...(step === 'switch' ? [] : ['from'])];
    command.addOption(new Option(`--${step}`, description).conflicts(others));
  }
  withConsumerAccess(command).action(async (name: string, options: Options) => {
    const link = await openLink(session, name, options);
    const rebuild = await findRebuild(link.db, link.subscription);
    if (options.status) return status(session, link, rebuild);
    if (options.cancel) return cancel(session, link, rebuild);
    if (options.undo) return undo(session, link, required(link, rebuild));
    if (options.finish) return finish(session, link, required(link, rebuild), options);
    return carryOn(session, link, rebuild ?? (await start(session, link, options.from)), options);
  });
}

function required({ subscription: { name } }: Link, rebuild: Rebuild | undefined): Rebuild {
  if (!rebuild) throw new OutboxError(`${name} has no rebuild. Start one with: outbox rebuild ${name}`);
  return rebuild;
}

async function start(session: Session, link: Link, from?: Source): Promise<Rebuild> {
  const source = await chooseSource(link.db, link, from);
  await confirmQuery(session, link);
  await startRebuild(link, source, session.operator);
  return required(link, await findRebuild(link.db, link.subscription));
}

async function carryOn(session: Session, link: Link, started: Rebuild, options: Options): Promise<void> {
  const { name } = link.subscription;
  const { space, source } = started;
  if (options.from && options.from !== source) {
    throw new OutboxError(
      `A rebuild from ${source} is under way. Leave out --from, or: outbox rebuild ${name} --cancel`,
    );
  }
  await confirmQuery(session, link);
  const rebuild = await build(link, started);
  const verification = await verify(link, rebuild, options.limit);
  const verified = verification.diverged === 0;
  if (verified && options.switch) await pointReaders(link, rebuild, 'new', session.operator);
  if (!verified) session.exitCode = 1;

  const switched = (verified && options.switch) || link.description.copies.live === space;
  const next = switched
    ? `Readers use ${space}. Next: outbox rebuild ${name} --finish, or --undo`
    : `${space} is ready, and is kept current. Next: outbox rebuild ${name} --switch`;
  session.output.result({ name, space, source, verified, switched, verification }, [
    ...describeReconciliation(verification),
    session.output.hint(
      verified
        ? next
        : `${space} differs, so nothing was switched. Mend the cause, then start anew after: outbox rebuild ${name} --cancel`,
    ),
  ]);
}

async function undo(session: Session, link: Link, rebuild: Rebuild): Promise<void> {
  await pointReaders(link, rebuild, 'old', session.operator);
  const { primary: live } = link.description.copies;
  session.output.result({ name: link.subscription.name, live }, `Readers use ${live}. Both copies are kept current.`);
}

async function finish(session: Session, link: Link, rebuild: Rebuild, { wait, limit }: Options): Promise<void> {
  const { name } = link.subscription;
  const { live, primary, retired } = link.description.copies;
  if (live !== rebuild.space)
    throw new OutboxError(`Readers use the old copy. First run: outbox rebuild ${name} --switch`);
  // Otherwise an earlier attempt got as far as the consumer.
  if (primary !== live) {
    const old = await awaitOldCopy(link, wait, limit);
    if (old.diverged > 0) for (const line of describeReconciliation(old)) session.output.quote(line);
    const lost = ` It lacks events of ${count(old.diverged, 'aggregate')}, above, whose effects will then never run.`;
    await session.confirm(`This retires ${primary} for good.${old.diverged > 0 ? lost : ''}`);
  }
  await finishRebuild(link, rebuild, session.operator);
  const unused = primary === live ? retired : primary;
  session.output.result(
    { name, live, unused },
    `${live} is the only copy. You may delete what you keep under ${unused}.`,
  );
}

async function cancel(session: Session, link: Link, rebuild: Rebuild | undefined): Promise<void> {
  const unused = link.description.copies.second ?? required(link, rebuild).space;
  await session.confirm(`This gives up ${unused}.`);
  await cancelRebuild(link, rebuild, session.operator);
  session.output.result(
    { name: link.subscription.name, unused },
    `Cancelled. You may delete what you keep under ${unused}.`,
  );
}

function status(session: Session, { subscription: { name }, description }: Link, rebuild: Rebuild | undefined): void {
  const { live, primary } = description.copies;
  const rows = [
    ['Readers use', live],
    ['Effects run in', primary],
    ['New copy', rebuild && `${rebuild.space}, from ${rebuild.source}: ${rebuild.state}`],
    ['Snapshot rows applied', rebuild?.seededThrough],
    ['Events applied', rebuild?.events],
  ];
  session.output.result({ name, live, primary, rebuild: rebuild ?? null }, table([], rows));
}
