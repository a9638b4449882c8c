// Real processes under real load, held to figures that a busy neighbour would change. Run nothing else meanwhile.
import { project } from '../../vitest.config.mjs';

export default project({ include: ['bench/load/*.test.mjs'], isolate: true, maxWorkers: 1 });
