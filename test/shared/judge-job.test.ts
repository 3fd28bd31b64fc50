import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Hardware } from '../../shared/jobs/evidence.js';
import { judgeJob } from '../../shared/jobs/judge-job.js';
import { gpuSubject } from '../../shared/model/subject.js';
import { resolvePolicy } from '../../shared/policy/policy.js';
import { telemetryRulesOf } from '../../shared/rules/telemetry/layout.js';
import { harmOfRules } from '../../subsystems/hardware-faults.js';

const at = (minutes) => Date.UTC(2026, 0, 5) + minutes * 60_000;
const gpus = Array.from({ length: 8 }, (_, index) => ({ index, pciAddress: `0000:1${index}:00.0` }));
const nodes = ['n1', 'n2.site.example', 'n3'].map((name) => ({ name, gpus, fromMs: 0 }));
const fault = (minutes, more = {}) => ({
  ...{ node: 'n2.site.example', subject: gpuSubject({ uuid: 'GPU-4', index: 4 }), harm: 'ends', fromMs: at(minutes) },
  ...{ message: `a fault at ${minutes}`, action: 'Reboot.', ...more },
});
const JOB = { id: '7', state: '', outcome: 'failed', startMs: at(0), endMs: at(120), nodes: ['n1', 'n2'], gpus: 16 };
const logOf = (kind, host, addresses = []) => ({
  firstCause: { kind, host, message: '' },
  waitingRanks: 0,
  hosts: new Map([[host, addresses]]),
});

function judge(faults, job = {}, context = {}) {
  return judgeJob({ ...JOB, ...job }, { hardware: new Hardware({ faults, nodes }), nowMs: at(600), ...context });
}

function said(...args) {
  const { impact, confidence, suspect } = judge(...args);
  return [impact, confidence, suspect?.node.slice(0, 2)].filter(Boolean).join(' ');
}

test('only a fault on its nodes and in its time ends a job', () => {
  assert.equal(said([fault(110)]), 'ended likely n2');
  assert.equal(said([fault(20)]), 'ended possible n2');
  for (const other of [fault(-1), fault(121), fault(110, { node: 'n3' }), fault(110, { fromMs: undefined })])
    assert.equal(said([other]), 'none');
  assert.equal(said([fault(110)], { nodes: ['n2.elsewhere.example'], gpus: 8 }), 'none');
  assert.equal(said([fault(111, { node: 'n1' }), fault(110)]), 'ended likely n2');
});

test('a job that ended for another reason, or had no GPU, was not ended by one', () => {
  for (const job of [{ outcome: 'completed' }, { outcome: 'out-of-memory' }, { outcome: 'preempted' }, { gpus: 0 }])
    assert.equal(said([fault(110)], job), 'none', JSON.stringify(job));
  assert.equal(said([], { outcome: 'node-failed', failedNode: 'n2' }), 'none');
  assert.equal(said([fault(110)], { outcome: 'running', endMs: undefined }), 'hit likely n2');
  const failedSteps = [{ id: '7.1', startMs: at(60), endMs: at(90) }];
  assert.equal(judge([fault(85)], { outcome: 'completed', failedSteps }).gpuHours, 8);
});

test("on a shared node a GPU is only possible, until the log lists the job's GPUs", () => {
  const shared = (log) => said([fault(110)], { gpus: 4 }, { log });
  assert.equal(shared(undefined), 'ended possible n2');
  assert.equal(shared(logOf('gpu', 'n2', ['0000:14:00.0', '0000:15:00.0'])), 'ended likely n2');
  assert.equal(shared(logOf('gpu', 'n2', ['0000:10:00.0', '0000:11:00.0'])), 'none');
  assert.equal(shared(logOf('program', 'n1')), 'none');
});

test('a CUDA error accuses nothing by itself, and confirms a fault on its node', () => {
  const log = logOf('gpu', 'n2');
  assert.equal(said([], {}, { log }), 'none');
  assert.equal(said([fault(20)], {}, { log }), 'ended likely n2');
  assert.equal(said([fault(-30)], {}, { log }), 'ended possible n2');
  assert.equal(said([fault(-30, { toMs: at(-10) })], {}, { log }), 'none');
  assert.equal(said([fault(110)], {}, { log: logOf('program', 'n1') }), 'ended possible n2');
});

test("an error that only hardware causes is evidence by itself, and less so on several nodes or another job's", () => {
  assert.equal(said([], {}, { log: logOf('hardware', 'n1') }), 'ended likely n1');
  assert.equal(said([], {}, { log: { ...logOf('hardware', 'n1'), faultyHosts: 2 } }), 'ended possible n1');
  assert.equal(said([], { nodes: ['n1'] }, { log: logOf('hardware', 'n3') }), 'ended possible n3');
});

test('a fault that shows late in samples is possible for the jobs on both sides of it', () => {
  const sampled = [fault(121, { lagMs: 120_000 })];
  assert.equal(said(sampled), 'ended possible n2');
  assert.equal(said(sampled, { startMs: at(120.5), endMs: at(130) }), 'ended possible n2');
});

test('a fault under one job of a group ends the others, and each counts its own GPUs', () => {
  const group = [{ ...JOB, id: '8', nodes: ['n2'], gpus: 8 }];
  const { suspect, gpuHours } = judge([fault(110)], { nodes: ['n1'], gpus: 8 }, { group });
  assert.deepEqual([suspect.gpu, gpuHours], [4, 16]);
});

test('slow spells count once where they overlap, and only within the job', () => {
  const slow = (from, to) => fault(from, { harm: 'slows', toMs: at(to) });
  const { impact, gpuHours } = judge([slow(-60, 30), slow(20, 45), slow(105, 300)], { outcome: 'completed' });
  assert.deepEqual([impact, gpuHours], ['slowed', 16]);
  assert.equal(judge([{ ...slow(0, 60), lostShare: 0.25 }]).gpuHours, 4);
});

test('every rule that is said to harm jobs is one that reads telemetry', () => {
  const known = telemetryRulesOf(resolvePolicy()).map(({ check, name }) => `${check}/${name}`);
  assert.deepEqual(
    Object.keys(harmOfRules).filter((name) => !known.includes(name)),
    [],
  );
});
