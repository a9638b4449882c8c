import type { VNode } from 'preact';
import { printable } from '../src/text/printable.js';

/** For whatever the server says. It can neither hide characters nor reorder the words around it. */
export function Text({ children }: { children: string }): VNode {
  return <bdi dir="ltr">{printable(children)}</bdi>;
}

const CLOCK = new Intl.DateTimeFormat('en-GB', { timeStyle: 'medium' });

export const timeOfDay = (time: number): string => CLOCK.format(time);

export const capitalised = (word: string): string => word.charAt(0).toUpperCase() + word.slice(1);
