import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build, transform } from 'esbuild';
import { beforeAll, describe, expect, test } from 'vitest';
import { blocksOf } from '../docs/manual.js';
import { arrived, makeQueue } from '../support/aws.js';
import { newDatabase } from '../support/postgres.js';
import { emptyProject, install, publish, run, tool } from './projects.js';

const { devDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const CDK = ['aws-cdk-lib', 'constructs'].map((name) => `${name}@${devDependencies[name]}`);
const [STACK, PRODUCER, CONSUMER] = blocksOf('README.md', 'ts').map(({ code }) => code);
const DYNAMODB_CONSUMER = `import { dynamoDbConsumer } from 'aurora-outbox';
  export const handler = dynamoDbConsumer(() => {});`;

const { tarball, gitUrl } = await publish();

test('publint and are-the-types-wrong find no fault in the tarball', async () => {
  await expect(run('.', tool('publint'), [await tarball, '--strict'])).resolves.toContain('All good');
  await expect(run('.', tool('attw'), [await tarball])).resolves.toContain('No problems found');
});

describe.each([
  // As `cdk init` makes one.
  { from: 'npm pack', source: tarball, type: 'commonjs', format: 'cjs', runner: ['jest@30'] },
  { from: 'a git URL', source: gitUrl, type: 'module', format: 'esm', runner: [] },
] as const)('installed from $from in a project of type $type', ({ source, type, format, runner }) => {
  const project = emptyProject(format, type);
  const node = (...args: string[]) => run(project, process.execPath, args);

  /** A function bundled as NodejsFunction would, and the packages that are in it. */
  async function bundle(name: string, contents: string, define = {}) {
    const { metafile } = await build({
      stdin: { contents, loader: 'ts', resolveDir: project },
      absWorkingDir: project,
      outfile: `${name}/index.${format === 'esm' ? 'mjs' : 'js'}`,
      bundle: true,
      platform: 'node',
      external: ['@aws-sdk/*'],
      format,
      define,
      metafile: true,
    });
    const [{ inputs, imports }] = Object.values(metafile.outputs);
    const bundled = Object.keys(inputs).filter((path) => inputs[path].bytesInOutput > 0);
    return [...bundled.map((path) => path.split('/')[1]), ...imports.map(({ path }) => path)];
  }

  // Both start at once, since a git URL's takes long: it builds the package, with tools that ask for a later Node.js.
  const checks = source === gitUrl ? [] : ['--engine-strict'];
  const installed = Promise.resolve(source).then((spec) => install(project, spec, ...checks));
  installed.catch(() => {});
  beforeAll(async () => void (await installed));

  test('a production install brings no CDK, PostgreSQL, native code or install script', () => {
    const { packages } = JSON.parse(readFileSync(join(project, 'package-lock.json'), 'utf8'));
    expect(Object.keys(packages)).toContain('node_modules/pg');
    expect(Object.keys(packages).filter((path) => packages[path].hasInstallScript || /cdk|esbuild/.test(path))).toEqual(
      [],
    );
    const files = readdirSync(join(project, 'node_modules'), { recursive: true }) as string[];
    expect(files.filter((file) => /\.node$|binding\.gyp$|\binitdb\b/.test(file))).toEqual([]);
  });

  test('the runtime and the local runner load without CDK, and the runtime loads no driver', async () => {
    const loaded = await node('-p', `require('aurora-outbox'); Object.keys(require.cache).join('\\n')`);
    expect(loaded).toContain('aurora-outbox');
    expect(loaded).not.toMatch(/node_modules.(pg|@aws-sdk)\b/);
    await node('-e', `require('aurora-outbox/local'); import('aurora-outbox/local')`);
  });

  test('the outbox command migrates a database and relays an event', async () => {
    const [DATABASE_URL, queue] = [await newDatabase(), makeQueue()];
    const outbox = (...args: string[]) => run(project, 'node_modules/.bin/outbox', args, { DATABASE_URL });
    await outbox('migrate');
    await outbox('subscribe', 'billing', '--queue-url', queue.url);
    const event = { aggregateType: 'order', aggregateId: 'ord_1', eventType: 'OrderPaid', payload: { cents: 1 } };
    await node(
      '-e',
      `const { connect, enqueue } = require('aurora-outbox'), db = connect('${DATABASE_URL}');
       db.transaction((tx) => enqueue(tx, ${JSON.stringify(event)})).finally(db.close)`,
    );
    await outbox('relay', '--drain');
    expect(arrived(queue)).toMatchObject([{ id: 'order:ord_1:1', data: event.payload }]);
  });

  test('a function bundles no CDK, and only the driver that OUTBOX_DRIVER names', async () => {
    const drivers = async (contents: string, driver?: string) => {
      const names = await bundle('unused', contents, driver && { 'process.env.OUTBOX_DRIVER': `'${driver}'` });
      return [...new Set(names)].filter((name) => /^(pg|@aws-sdk\/client-rds-data|aws-cdk-lib|constructs)$/.test(name));
    };
    expect(await drivers(`export { enqueue } from 'aurora-outbox'`)).toEqual([]);
    for (const contents of [PRODUCER, CONSUMER, `exports.connect = require('aurora-outbox').connect`]) {
      expect(await drivers(contents, 'pg')).toEqual(['pg']);
      expect(await drivers(contents, 'data-api')).toEqual(['@aws-sdk/client-rds-data']);
    }
  });

  describe('with CDK beside it', () => {
    beforeAll(async () => void (await install(project, '--save-dev', ...CDK, ...runner)));

    test('the three entry points type-check from ESM and from CommonJS', async () => {
      const snippets = [STACK, PRODUCER, CONSUMER, `export { deployLocally } from 'aurora-outbox/local';`];
      const files = snippets.flatMap((code, index) =>
        ['mts', 'cts'].map((extension) => {
          writeFileSync(join(project, `${index}.${extension}`), code);
          return `${index}.${extension}`;
        }),
      );
      const options = ['--noEmit', '--strict', '--module', 'nodenext', '--types', 'node'];
      expect(await run(project, tool('tsc'), [...options, ...files])).toBe('');
    });

    test("the README's snippets synthesise with no bundler and run locally, and the command mends a consumer", async () => {
      expect(existsSync(join(project, 'node_modules/esbuild'))).toBe(false);
      cpSync('test/package/app', project, { recursive: true });
      writeFileSync(join(project, 'stack.js'), (await transform(STACK, { loader: 'ts', format })).code);
      await bundle('checkout', PRODUCER);
      await bundle('inventory', CONSUMER);
      await bundle('shipping', DYNAMODB_CONSUMER);
      const main = format === 'esm' ? ['main.mjs'] : ['node_modules/jest/bin/jest.js', '--testRegex', 'spec.cjs$'];
      await run(project, process.execPath, main, { CDK_DOCKER: 'false' });
    });
  });
});
