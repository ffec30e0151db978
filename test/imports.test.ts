import { readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { expect, test } from 'vitest';

/** A part of lib/ imports only from itself and from earlier rows. */
const LAYERS = [
  ['errors', 'waiting'],
  ['package-files', 'event', 'telemetry', 'subscription-name'],
  ['database', 'destinations'],
  ['producer', 'transitions'],
  ['consumer', 'relay'],
  ['index', 'operations'],
  ['cli', 'provisioning'],
  ['constructs'],
  ['cdk'],
  ['stacks'],
  ['local'],
];

const files = readdirSync('lib', { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith('.ts'))
  .map((file) => `lib/${file.replaceAll('\\', '/')}`);

const imports = files.flatMap((from) =>
  [...readFileSync(from, 'utf8').matchAll(/(?:^(?:import|export|\}).* from |\bimport\()'([^']+)'/gm)].map(([, to]) => ({
    from,
    to: to.startsWith('.') ? posix.join(from, '..', to.replace(/\.js$/, '.ts')) : to,
    internal: to.startsWith('.'),
  })),
);
const internal = imports.filter((each) => each.internal);

const partOf = (file: string) => file.split('/')[1].replace(/\.ts$/, '');
const layerOf = (file: string) => LAYERS.findIndex((parts) => parts.includes(partOf(file)));

test('every part of lib has a layer, and imports only from lower ones', () => {
  expect([...new Set(files.map(partOf))].sort()).toEqual(LAYERS.flat().sort());
  expect(internal.filter(({ to }) => !files.includes(to))).toEqual([]);
  expect(internal.filter(({ from, to }) => partOf(from) !== partOf(to) && layerOf(to) >= layerOf(from))).toEqual([]);
});

test('no file imports itself through others', () => {
  const cycles: string[] = [];
  const seen = new Set<string>();
  function visit(file: string, path: readonly string[]): void {
    if (path.includes(file)) cycles.push([...path.slice(path.indexOf(file)), file].join(' > '));
    if (seen.has(file)) return;
    seen.add(file);
    for (const { from, to } of internal) if (from === file) visit(to, [...path, file]);
  }
  for (const file of files) visit(file, []);
  expect(cycles).toEqual([]);
});

test('only the constructs and the stacks import CDK', () => {
  const importers = imports.filter(({ to }) => /^(aws-cdk-lib|constructs)\b/.test(to)).map(({ from }) => partOf(from));
  expect([...new Set(importers)].sort()).toEqual(['constructs', 'stacks']);
});
