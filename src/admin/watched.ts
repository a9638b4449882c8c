/** The parts that an endpoint or a registry shows, each under a name. */
import { type Component, componentOf } from '../api/components.js';
import { shown } from '../text/shown.js';

/**
 * Clusters, guards, breakers and throttles, under the names to show. The object is read anew each time, so parts can
 * be added to it and deleted later.
 */
export type Parts = Readonly<Record<string, { snapshot(): unknown }>>;

export type Named<Some extends Component = Component> = Some & { readonly name: string };

export type Watched = () => readonly Named[];

export function watch(parts: Parts): Watched {
  const advice = 'clusters, guards, breakers or throttles under their names, such as { orders, guard }';
  if (typeof parts !== 'object' || parts === null || Array.isArray(parts) || componentOf(parts) !== undefined)
    throw new TypeError(`The parts must be an object that holds ${advice}`);
  for (const [name, face] of Object.entries(parts)) {
    if (componentOf(face) === undefined)
      throw new TypeError(`The parts must be ${advice}, but ${shown(name)} is ${shown(face)}`);
  }
  return () =>
    Object.entries(parts).flatMap(([name, face]) => {
      const part = componentOf(face);
      return part === undefined || (part.kind === 'cluster' && part.isClosed()) ? [] : { ...part, name };
    });
}

export function ofKind<Kind extends Component['kind']>(
  parts: readonly Named[],
  ...kinds: Kind[]
): Named<Extract<Component, { kind: Kind }>>[] {
  return parts.filter(({ kind }) => kinds.includes(kind as Kind)) as never;
}
