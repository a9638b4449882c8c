/** Dates as logs and spreadsheets write them. Only the time between two requests matters, so a missing zone is UTC. */

const MONTHS = 'janfebmaraprmayjunjulaugsepoctnovdec';
const CLOCK = String.raw`(?<hour>\d\d?):(?<minute>\d\d):(?<second>\d\d)(?:[.,](?<part>\d+))? ?(?<half>[ap]m)? ?(?:z|utc|gmt)?(?<zone>[+-]\d\d:?(?:\d\d)?)?`;
const FORMS = [
  String.raw`(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)[t ]`,
  String.raw`(?<day>\d\d?)[-/ ](?<name>[a-z]{3})[a-z]*[-/ ](?<year>\d{4})[:, ]+`,
  String.raw`(?<name>[a-z]{3})[a-z]* (?<day>\d\d?), (?<year>\d{4})[@, ]+`,
  String.raw`(?<day>\d\d?)\.(?<month>\d\d?)\.(?<year>\d{4}),? `,
].map((date) => new RegExp(`^${date}${CLOCK}$`, 'i'));
const ONE_DAY = new RegExp(String.raw`^(?:(?<date>\d\d?[-/]\d\d?[-/]\d{2,4}),? )?${CLOCK}$`, 'i');

type Parts = Partial<Record<string, string>>;

function clockMs({ hour, minute, second, part = '0', half, zone = '+00' }: Parts): number {
  const hours = half === undefined ? Number(hour) : (Number(hour) % 12) + (/p/i.test(half) ? 12 : 0);
  const [, zoneHours, zoneMinutes = 0] = /(\d\d):?(\d\d)?/.exec(zone)!;
  const offset = (zone.startsWith('-') ? -1 : 1) * (60 * Number(zoneHours) + Number(zoneMinutes));
  if (hours > 24 || Number(minute) > 59 || Number(second) > 60) return NaN;
  return 1000 * (60 * (60 * hours + Number(minute) - offset) + Number(`${second}.${part}`));
}

let last = { text: '', ms: NaN };

/** In milliseconds since 1970, or `NaN`. */
export function readDate(text: string): number {
  // Many lines in a row have the same second.
  if (text !== last.text) last = { text, ms: parse(text) };
  return last.ms;
}

function parse(text: string): number {
  for (const form of FORMS) {
    const parts: Parts | undefined = form.exec(text)?.groups;
    if (parts === undefined) continue;
    const { year, month, name, day } = parts;
    const index = name === undefined ? Number(month) - 1 : MONTHS.indexOf(name.toLowerCase()) / 3;
    const isReal = Number.isInteger(index) && index >= 0 && index < 12 && Number(day) >= 1 && Number(day) <= 31;
    return isReal ? Date.UTC(Number(year), index, Number(day)) + clockMs(parts) : NaN;
  }
  return NaN;
}

/** For a time with no date, or with one such as 01/02/2026, which could be in January or in February. */
export function readTimeOfDay(text: string): { readonly date: string; readonly ms: number } | undefined {
  const parts: Parts | undefined = ONE_DAY.exec(text)?.groups;
  return parts && { date: parts['date'] ?? '', ms: clockMs(parts) };
}
