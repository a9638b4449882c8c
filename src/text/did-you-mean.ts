/** Guesses which known word a mistyped one was meant to be. */

/** A sentence with a space before it, or nothing. */
export function didYouMean(key: string, known: readonly string[]): string {
  const letters = (word: string): string => word.toLowerCase().replace(/[^a-z]|ms$/g, '');
  const typed = letters(key);
  const meant =
    known.find((each) => letters(each) === typed) ?? known.find((each) => isOneSlipApart(letters(each), typed));
  return meant === undefined ? '' : ` Did you mean "${meant}"?`;
}

/** Whether two words differ only within two neighbouring letters: one left out, added, wrong or swapped. */
function isOneSlipApart(a: string, b: string): boolean {
  const shortest = Math.min(a.length, b.length);
  let same = 0;
  while (same < shortest && a[same] === b[same]) same++;
  for (let back = 1; same < shortest && a.at(-back) === b.at(-back); back++) same++;
  return same >= 3 && Math.max(a.length, b.length) - same <= 2;
}
