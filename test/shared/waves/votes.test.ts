import assert from 'node:assert/strict';
import { test } from 'node:test';
import { trimReference } from '../../../shared/certificates/certificate-drafter.js';
import { judgeNode } from '../../../shared/gate/judge-node.js';
import { emptyResult } from '../../../shared/model/result.js';
import { gpuSubject } from '../../../shared/model/subject.js';
import { resolvePlan } from '../../../shared/plans/plan.js';
import { resolvePolicy } from '../../../shared/policy/policy.js';
import { atOnce } from '../../../shared/sliced.js';
import { judgeWave } from '../../../shared/waves/judge-wave.js';
import { nextRound } from '../../../shared/waves/next-round.js';

const CHECK = 'gpu.corruption';
const [CASE, ...OTHERS] = ['FP8 product at 2^0', 'BF16 product at 2^0', 'FP32 sum at 2^0'];

/**
 * Runs a wave to its end. A node is a letter for each GPU: the hash that it gives for one case, `?` where its repeats
 * differ, `!` where they do in every case, or `-` for no answer. After a `/` comes its second run, where that differs.
 */
function vote(nodes, { baselines = {}, cohortOf = () => 'H200', policy, inherited } = {}) {
  const stored = Object.entries(baselines).map(([subjectId, value]) => ({ subjectId, values: { [CASE]: value } }));
  const state = {
    ...{ id: 'w', steps: [], events: new Map(), waivers: new Map(), inherited },
    plan: resolvePlan({ name: 'test', checks: [{ check: CHECK }] }),
    policy: resolvePolicy(policy),
    nodes: nodes.map((_, id) => ({ id: `${id}`, name: `n${id}`, inventory: { gpus: [], lacks: [] } })),
    history: { digestBaselines: (_, id) => stored.filter(({ subjectId }) => subjectId === (id ?? subjectId)) },
  };
  const ids = new Set(state.nodes.map(({ id }) => id));
  for (let steps = atOnce(nextRound(state, ids)); steps.length > 0; steps = atOnce(nextRound(state, ids)))
    for (const step of steps) {
      const [nodeId] = step.nodeIds;
      const letters = [...nodes[nodeId].split('/').at(step.attempt > 1 ? -1 : 0)];
      const subjects = letters.map((_, index) => gpuSubject({ index, uuid: `${nodeId}/gpu${index}` }));
      const digests = letters.flatMap((letter, index) => {
        const values = { [CASE]: letter, ...Object.fromEntries(OTHERS.map((name) => [name, 'right'])) };
        const unsteady = ({ '?': [CASE], '!': [CASE, ...OTHERS] }[letter] ?? []).map((name) => ({ name, sms: [17] }));
        return letter === '-' ? [] : { subject: subjects[index], cohort: cohortOf(nodeId), values, unsteady };
      });
      const result = emptyResult({ ...step, waveId: 'w', check: CHECK }, { nodeId, status: 'completed', atMs: 0 });
      state.steps.push({ ...step, results: [{ ...result, subjects, digests }] });
    }
  const wave = judgeWave(state);
  for (const { evidence, findings } of wave.nodes) {
    const certified = JSON.parse(JSON.stringify({ ...evidence, reference: trimReference(evidence) }));
    assert.deepEqual(judgeNode(certified).findings, findings);
  }
  const outline = wave.nodes.map(({ verdict, findings, evidence }) =>
    [verdict, ...findings.map(({ subject }) => subject.slot), ...(evidence.results.length > 1 ? ['again'] : [])].join(
      ' ',
    ),
  );
  const said = [...wave.nodes.flatMap(({ findings }) => findings.map(({ message }) => message)), ...wave.notes];
  return { outline, said: said.join('\n'), reference: wave.reference };
}

const own = { '0/gpu0': 'a', '0/gpu1': 'a' };
const scenarios = {
  'a fleet that agrees passes, and nothing runs again': [['aa', 'aa'], ['pass', 'pass'], /^$/],
  'the fleet outvotes a GPU': [
    ['a', 'a', 'b'],
    ['pass', 'pass', 'fail 0 again'],
    /than 2 of 3 like GPUs for FP8 product/,
  ],
  'a lone node votes across its GPUs': [['aabaaaca'], ['fail 2 6 again'], /GPU 2: .* than 6 of 8/],
  'a dissent that does not repeat neither fails nor passes': [['aab/aaa'], ['incomplete 2 again'], /No second run/],
  'an SM that is outvoted is named': [['aa?'], ['fail 2 again'], /for the same work in FP8 product .* SM 17\./],
  'a case that most GPUs cannot repeat fails nobody': [['??a', '??b'], ['pass', 'pass'], /Not deterministic.*FP8/],
  'nor does one that differs only from run to run': [['abcd/efgh'], ['pass again'], /Not deterministic/],
  'nor one that wavers on a quarter of the GPUs, across nodes': [
    ['?aaa', '?aaa', '?aaa'],
    ['pass', 'pass', 'pass'],
    /Not det/,
  ],
  'but on one node that is a fault': [['???aaaaa'], ['fail 0 1 2 again'], /same work/],
  'GPUs that can repeat nothing do not pass': [['!!'], ['incomplete '], /no value for .* deterministic/],
  'two nodes that disagree are suspects': [
    ['a', 'b'],
    ['incomplete 0 again', 'incomplete 0 again'],
    /both are suspects/,
  ],
  'two GPUs of one node that disagree fail it': [['ab'], ['fail 0 1 again'], /both are suspects/],
  'a baseline settles which of two is wrong': [['ab'], ['fail 1 again'], /than at its baseline/, { baselines: own }],
  'a node that differs as one is not blamed': [['aaa', 'bb'], ['pass', 'incomplete 0 1 again'], /all gave the same/],
  'a single GPU says that no other was compared': [['a'], ['pass'], /^No like GPU .* own repeats \(/],
  'a single GPU is held against its repeats': [['?'], ['fail 0 again'], /same work.*No like GPU/],
  'a single GPU is held against its baseline': [
    ['b'],
    ['fail 0 again'],
    /baseline.*No like GPU/,
    { baselines: { '0/gpu0': 'a' } },
  ],
  "a small wave borrows other GPUs' baselines": [['b'], ['fail 0 again'], /2 of 3/, { baselines: { x: 'a', y: 'a' } }],
  'GPUs that all left their baselines together get advice': [['bb'], ['pass 0 1'], /same as most/, { baselines: own }],
  'another stack votes apart': [['aaa', 'bb'], ['pass', 'pass'], /^$/, { cohortOf: (id) => `driver ${id}` }],
  'a GPU without digests is missing evidence': [['aa-'], ['incomplete 2'], /no value for .* on GPU 2/],
  'a rule that only advises holds nothing back': [
    ['aab'],
    ['pass 2'],
    /2 of 3/,
    { policy: { checks: { [CHECK]: { 'same-bits': { effect: 'advise' } } } } },
  ],
};

for (const [name, [nodes, expected, message, options]] of Object.entries(scenarios))
  test(name, () => {
    const { outline, said } = vote(nodes, options);
    assert.deepEqual(outline, expected);
    assert.match(said, message);
  });

test("a retest is held against the first wave's vote", () => {
  const { reference: inherited } = vote(['aaa', 'bb']);
  assert.deepEqual(vote(['bb'], { inherited }).outline, ['incomplete 0 1 again']);
  assert.deepEqual(vote(['aa'], { inherited }).outline, ['pass']);
});
