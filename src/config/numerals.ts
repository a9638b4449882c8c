/** Numbers as they are typed, where people or programs disagree on what they mean. */

const THREE_DECIMALS = /^[+-]?[1-9]\d{0,2}\.\d{3}$/;
/** One digit, or one with an 8 or a 9, can be read in only one way. */
const OCTAL = /^[+-]?0+[1-7][0-7]+$/;
const SEPARATED = /^[+-]?\d+(?:[,.'’_\s]\d+)+$/;

export const SEPARATOR_ADVICE =
  'Write a number with nothing between its thousands, and with a point before its decimals';

/**
 * Much of the world writes 1500 as `1.500`. Where fractions are usual, one that needs all three of its decimals, such
 * as `33.333`, is taken for a fraction.
 */
export function mayBeThousands(numeral: string, areFractionsUsual: boolean): boolean {
  return THREE_DECIMALS.test(numeral) && (!areFractionsUsual || numeral.endsWith('0'));
}

/** As YAML 1.1 reads `010`. */
export function mayBeOctal(numeral: string): boolean {
  return OCTAL.test(numeral);
}

/** A sentence for a value that was refused, if the way that its number is written can be the cause. It shows no digit. */
export function numeralAdvice(typed: string): string | undefined {
  const [, numeral = ''] = /^([^\p{L}/%]*)(?:\p{L}+|\/\s*s|%)?$/u.exec(typed.trim()) ?? [];
  const digits = numeral.trim();
  if (mayBeOctal(digits)) return 'A zero in front could mean octal. Leave it out';
  if (THREE_DECIMALS.test(digits))
    return 'A point before three digits could separate thousands. Leave it out, or write fewer or more decimals';
  // An IPv4 address has points too.
  if (SEPARATED.test(digits) && (/[^\d.+-]/.test(digits) || /^[1-9]\d{0,2}(\.\d{3}){2}$/.test(digits)))
    return SEPARATOR_ADVICE;
  return undefined;
}
