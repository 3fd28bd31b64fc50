import { sum } from '../../collections.js';
import type { PlacedFinding } from '../../model/finding.js';
import { findingKey } from '../../model/finding.js';
import type { Recording, Series } from '../../model/sample.js';
import { TelemetryEvaluator } from './evaluator.js';
import type { Columns, Frame, TelemetryNode } from './gauges.js';
import type { TelemetryRule } from './layout.js';

/** About as much as an agent sends at once, so that a log is judged as the same samples would be live. */
const FRAME_MS = 30_000;

export interface JudgedRecordings {
  /** Every finding that was raised at any time, as it was last seen. */
  findings: PlacedFinding[];
  /** The rules that had something to judge. */
  applied: Set<TelemetryRule>;
}

function* framesOf({ blocks }: Recording): Generator<Frame> {
  const series = blocks[0]?.series ?? [];
  const columns: Columns = { series, subjectOf: (column) => (series[column] as Series).subject };
  for (const block of blocks) {
    const { startMs, periodMs, length: count } = block;
    const step = periodMs > 0 ? Math.max(1, Math.floor(FRAME_MS / periodMs)) : count;
    for (let from = 0; from < count; from += step) {
      const length = Math.min(step, count - from);
      yield { columns, values: block.read(from, length), length, periodMs, atMs: startMs + (from + length) * periodMs };
    }
  }
}

/** From its first sample to its last, without its gaps. */
export function spanSecondsOf({ blocks }: Recording): number {
  const recordedMs = sum(blocks.map(({ periodMs, length }) => length * periodMs));
  return (recordedMs - (blocks[0]?.periodMs ?? 0)) / 1000;
}

/** Gives logs to the rules that watch live telemetry. Nodes are played side by side, each from its own start. */
export function judgeRecordings(rules: readonly TelemetryRule[], recordings: readonly Recording[]): JudgedRecordings {
  const evaluator = new TelemetryEvaluator(rules);
  const found = new Map<string, PlacedFinding>();
  const applied = new Set<TelemetryRule>();
  let players = recordings.map((recording, place) => {
    const { node: name, gpus } = recording;
    const node: TelemetryNode = {
      // One node may have several recordings.
      id: String(place),
      name,
      spanSeconds: spanSecondsOf(recording),
      gpuOf: ({ id }) => gpus.find(({ subject }) => subject.id === id),
      raise: (finding, rule) => {
        applied.add(rule);
        found.set(findingKey(finding, name), { ...finding, nodeIds: [name] });
      },
      clear: (rule) => applied.add(rule),
    };
    return { node, frames: framesOf(recording), playedMs: 0 };
  });
  let nowMs = 0;
  while (players.length > 0) {
    evaluator.comparePeers(nowMs);
    players = players.filter((player) => {
      while (player.playedMs <= nowMs) {
        const { value: frame } = player.frames.next();
        if (!frame) return false;
        evaluator.take(player.node, frame);
        player.playedMs += frame.length * frame.periodMs;
      }
      return true;
    });
    nowMs = players.reduce((first, { playedMs }) => Math.min(first, playedMs), Infinity);
  }
  evaluator.comparePeers(nowMs, true);
  return { findings: [...found.values()], applied };
}
