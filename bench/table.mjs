// Markdown tables, printed a row at a time because a row can take minutes.
export const printRow = (cells) => console.log(`| ${cells.join(' | ')} |`);

export function printHead(titles) {
  printRow(titles);
  printRow(titles.map(() => '---'));
}
