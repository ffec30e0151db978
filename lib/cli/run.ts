import { readFileSync } from 'node:fs';
import { Command, CommanderError, Option } from 'commander';
import { packageFile } from '../package-files.js';
import { COMMANDS } from './commands/index.js';
import { explain } from './explain.js';
import { Session } from './session.js';
import type { Terminal } from './terminal.js';

const FAILED = 1;
const MISUSED = 2;

/** Runs one command line and returns its exit code. It never throws, and never ends the process. */
export async function runCli(args: readonly string[], terminal: Terminal): Promise<number> {
  const program = new Command('outbox');
  const session = new Session(terminal, program);
  program
    .description('Runs and repairs a transactional outbox.')
    .version(JSON.parse(readFileSync(packageFile('package.json'), 'utf8')).version)
    .addOption(new Option('--stack <name>', 'the stack that holds the Outbox construct').conflicts('databaseUrl'))
    .option('--database-url <url>', 'any PostgreSQL database (default: DATABASE_URL)')
    .option('--region <name>', 'the AWS region (default: AWS_REGION)')
    .option('--profile <name>', 'the AWS profile (default: AWS_PROFILE)')
    .option('--json', 'print JSON, for scripts')
    .option('-y, --yes', 'do not ask for confirmation')
    // Every SDK client reads these.
    .on('option:region', (name: string) => Object.assign(process.env, { AWS_REGION: name }))
    .on('option:profile', (name: string) => Object.assign(process.env, { AWS_PROFILE: name }))
    .exitOverride()
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      writeOut: (text) => terminal.stdout.write(text),
      writeErr: (text) => terminal.stderr.write(text),
      outputError: (text) => session.output.note(text.trim().replaceAll('\n', ' ')),
    });
  for (const register of COMMANDS) register(program, session);

  try {
    await program.parseAsync(args, { from: 'user' });
    return session.exitCode;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : MISUSED;
    session.output.note(`error: ${explain(error)}`);
    return FAILED;
  } finally {
    await session.close();
  }
}
