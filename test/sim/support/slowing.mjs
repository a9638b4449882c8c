/** The faults that make every node `factor` times slower, in ten equal steps. */
export const slowing = (factor, fromMs, overMs) =>
  Array.from({ length: 10 }, (_, i) => ({
    at: `${fromMs + (i * overMs) / 10}ms`,
    do: 'slow',
    factor: factor ** ((i + 1) / 10),
  }));
