import type { Derivation } from '../../../shared/api/dashboard-views.js';
import { sum } from '../../../shared/collections.js';
import { AirworthyError } from '../../../shared/errors.js';
import type { CheckResult } from '../../../shared/model/result.js';
import { MIB } from '../../../shared/units.js';
import { traceValue, untraced } from '../../../subsystems/derivations.js';
import type { Store } from '../../store/store.js';

/** Reading outputs holds up the main thread. */
const MAX_BYTES_READ = 8 * MIB;
const MAX_MEMBERS_READ = 4096;
const MAX_KEEPERS_TRIED = 4;

function* keepersOf({ results }: Store, own: CheckResult): Generator<CheckResult> {
  yield own;
  const others = results
    .find({ stepId: own.stepId, limit: MAX_MEMBERS_READ })
    .filter(({ nodeId }) => nodeId !== own.nodeId);
  // Many nodes that each ran a tool of their own are no partners.
  if (own.outputs.length === 0 || others.length === 1)
    yield* others.filter(({ outputs }) => outputs.length > 0).slice(0, MAX_KEEPERS_TRIED);
}

/** How a measurement came from a tool's output: the node's own, or else that of a partner in the step. */
export function derivationOf(store: Store, stepId: string, nodeId: string, place: number): Derivation {
  const [own] = store.results.find({ stepId, nodeId });
  const measurement = own?.measurements[place];
  if (!own || !measurement) throw new AirworthyError('not-found', 'that step has no such measurement of the node');
  let bytesLeft = MAX_BYTES_READ;
  for (const keeper of keepersOf(store, own)) {
    bytesLeft -= sum(keeper.outputs.map(({ sha256 }) => store.outputs.sizeOf(sha256) ?? 0));
    if (bytesLeft < 0) break;
    const outputs = keeper.outputs.map((one) => ({ ...one, text: store.outputs.get(one.sha256)?.toString() ?? '' }));
    const traced = traceValue(measurement, outputs);
    if (!traced) continue;
    const node = store.nodes.get(keeper.nodeId)?.name ?? keeper.nodeId;
    return keeper === own ? traced : { ...traced, keptBy: { node, outputs: keeper.outputs } };
  }
  const isDropped = own.outputs.some(({ sha256 }) => store.outputs.sizeOf(sha256) === undefined);
  return isDropped ? { sentence: "The collector does not have the tool's output.", marks: [] } : untraced(measurement);
}
