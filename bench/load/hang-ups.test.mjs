import { test } from 'vitest';
import { expectOthersUnharmed } from '../../test/proxy/support/habits.mjs';

test("through an inbound listener, one client's hang-ups cost the others nothing", (t) =>
  expectOthersUnharmed(t, 'hang-ups', 'inbound'));
