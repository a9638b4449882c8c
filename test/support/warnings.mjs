/** The process's warnings. A test that expects one takes it out of this list. */
export const warnings = [];
process.on('warning', (warning) => warnings.push(warning));
