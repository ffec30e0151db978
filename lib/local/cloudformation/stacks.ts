import { OutboxError } from '../../errors.js';
import type { StackSource } from './assembly.js';
import { found } from './intrinsics.js';
import { isWithin } from './omit.js';
import type { Provisioner } from './provisioner.js';
import type { Resource } from './resource.js';
import { type Output, Stack, type StackHost } from './stack.js';

/** A construct, or its path, or the end of its path: `Shop/Checkout` or `Checkout`. */
export type ConstructRef = string | { readonly node: { readonly path: string } };

/** The stacks of one account and region. */
export class Stacks implements StackHost {
  readonly byName = new Map<string, Stack>();

  constructor(
    readonly region: string,
    readonly account: string,
    readonly provisioner: Provisioner,
  ) {}

  async deploy(sources: readonly StackSource[]): Promise<void> {
    this.provisioner.refuseUnsupported(sources);
    for (const source of sources) {
      const stack = this.byName.get(source.name) ?? new Stack(source.name, this);
      this.byName.set(source.name, stack);
      await stack.deploy(source).finally(() => {
        if (stack.status === 'ROLLBACK_COMPLETE') this.byName.delete(source.name);
      });
    }
  }

  async destroy(names: readonly string[] = [...this.byName.keys()].reverse()): Promise<void> {
    for (const name of names) {
      await this.stack(name).destroy();
      this.byName.delete(name);
    }
  }

  stack(name: string): Stack {
    return found(
      this.byName.get(name),
      `No stack is called ${name}. There are: ${[...this.byName.keys()].join(', ')}.`,
    );
  }

  get resources(): Resource[] {
    return [...this.byName.values()].flatMap(({ resources }) => [...resources.values()]);
  }

  /** The resource that is `construct`, or else the only one of `type` inside it, or inside its `preferredPart`. */
  find(construct: ConstructRef | undefined, type?: string, preferredPart?: string): Resource {
    const wanted = typeof construct === 'object' ? construct.node.path : construct;
    const live = this.resources;
    const retained = this.provisioner.retained.filter((old) => !live.some(({ path }) => path === old.path));
    const ofType = [...live, ...retained].filter(({ definition }) => !type || definition.Type === type);
    const exact = ofType.filter(({ path }) =>
      `/${path}`.replace(/(\/Resource|\/Default)+$/, '').endsWith(`/${wanted}`),
    );
    const inside = ofType.filter(({ path }) => wanted === undefined || isWithin(path, wanted));
    const preferred = inside.filter(({ path }) => preferredPart && isWithin(path, preferredPart));
    const matches = [exact, preferred].find((found) => found.length > 0) ?? inside;
    if (matches.length === 1) return matches[0] as Resource;
    const choices = (matches.length > 0 ? matches : ofType).map(({ path }) => `\n  ${path}`).join('');
    throw new OutboxError(
      `${matches.length > 0 ? 'More than one' : 'No'} ${type ?? 'resource'} matches ${JSON.stringify(wanted ?? '')}. There are:${choices || ' none'}`,
    );
  }

  get outputs(): Output[] {
    return [...this.byName.values()].flatMap(({ outputs }) => outputs);
  }

  importValue(name: string): string {
    return found(
      this.outputs.find(({ ExportName }) => ExportName === name),
      `No stack exports ${name}.`,
    ).OutputValue;
  }

  stackOutput(stackName: string, name: string): string {
    const output = this.stack(stackName).outputs.find(({ OutputKey }) => OutputKey === name);
    return found(output, `${stackName} has no output ${name}.`).OutputValue;
  }

  checkExports(stack: Stack, outputs: readonly Output[]): void {
    for (const other of this.byName.values()) {
      if (other === stack) continue;
      for (const { ExportName: name, OutputValue: value } of stack.outputs) {
        const stays = outputs.some(({ ExportName, OutputValue }) => ExportName === name && OutputValue === value);
        if (name && !stays && other.imports.has(name)) {
          throw new OutboxError(`${stack.name} cannot change or delete its export ${name}, which ${other.name} uses.`);
        }
      }
      const twice = other.outputs.find(
        ({ ExportName: name }) => name && outputs.some((own) => own.ExportName === name),
      );
      if (twice) throw new OutboxError(`${other.name} already exports ${twice.ExportName}.`);
    }
  }
}
