import { OutboxError } from '../../errors.js';
import { localArn } from '../aws/account.js';
import type { StackSource } from './assembly.js';
import type { ResourceType } from './resource.js';

export const OMITTED = 'Local::Omitted';

/** Gives whatever refers to an omitted resource a harmless name. */
export const omittedType: ResourceType = {
  create: ({ name }) => ({
    ref: `omitted-${name}`,
    attributes: new Proxy(
      {},
      { get: (_, key) => (/arn$/i.test(String(key)) ? localArn('omitted', name) : `omitted-${name}`) },
    ),
  }),
};

export const isOmitted = (arn: string) => arn.startsWith(localArn('omitted', ''));

/** Whether `part` is one or more whole steps of a construct path. */
export const isWithin = (path: string, part: string) => `/${path}/`.includes(`/${part.replace(/^\/|\/$/g, '')}/`);

/** The stacks without the constructs and resource types that the user named. */
export function omit(stacks: readonly StackSource[], names: readonly string[]): StackSource[] {
  const unused = new Set(names);
  const remaining = stacks.flatMap((stack) => {
    const resources = Object.entries(stack.template.Resources ?? {}).map(([id, definition]) => {
      const path = stack.paths.get(id) ?? `${stack.name}/${id}`;
      const reasons = names.filter((name) => isWithin(path, name) || `${definition.Type}::`.startsWith(`${name}::`));
      for (const name of reasons) unused.delete(name);
      return [id, reasons.length > 0 ? { Type: OMITTED } : definition] as const;
    });
    const isEmptied = resources.length > 0 && resources.every(([, { Type }]) => Type === OMITTED);
    return isEmptied ? [] : { ...stack, template: { ...stack.template, Resources: Object.fromEntries(resources) } };
  });
  if (unused.size > 0) throw new OutboxError(`omit names ${[...unused].join(', ')}, which the app does not have.`);
  return remaining;
}
