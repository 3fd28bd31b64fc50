import type { Json } from '../../shared/model/json.js';
import type { CheckResult } from '../../shared/model/result.js';
import type { WaveOutcome, WaveRecord } from '../../shared/waves/wave-record.js';
import type { Participant, WaveStep } from '../../shared/waves/wave-state.js';
import type { Database } from './database.js';
import { applyPatch, patchBetween } from './json-patch.js';
import { type Packed, pack, unpack } from './packed-json.js';

export interface PackedWave {
  nodes: Participant[];
  /** Without their results. */
  steps: WaveStep[];
  results: CheckResult[];
  outcome?: WaveOutcome;
}

interface Row {
  baseNumber: number | null;
  body: Packed;
}

/** A patch above this share of the whole shows that the node or its plan has changed, so later waves need a new base. */
const MAX_PATCH_SHARE = 0.6;

/** Waves that are seldom read again. Each is one row: how it differs from an earlier one, or else all of it. */
export class PackedWaves {
  constructor(private readonly database: Database) {}

  /** `like` is a packed wave of the same plan and node. */
  add({ number }: WaveRecord, wave: PackedWave, like?: WaveRecord): void {
    const value: Json = JSON.parse(JSON.stringify(wave));
    const whole = pack(value, 'small');
    const baseNumber = like && (this.row(like.number)?.baseNumber ?? like.number);
    const base = baseNumber === undefined ? undefined : this.row(baseNumber);
    const patch = base && pack(patchBetween(unpack(base.body), value), 'small');
    const columns = patch && patch.length <= whole.length * MAX_PATCH_SHARE ? [baseNumber, patch] : [null, whole];
    this.database.run('INSERT INTO packed_waves VALUES (?, ?, ?)', number, ...columns);
  }

  has({ number }: WaveRecord): boolean {
    return this.database.get('SELECT 1 FROM packed_waves WHERE number = ?', number) !== undefined;
  }

  get(waveId: string): PackedWave | undefined {
    const [number] = this.database.column<number>('SELECT number FROM waves WHERE id = ?', waveId);
    const row = number === undefined ? undefined : this.row(number);
    const base = row?.baseNumber ? this.row(row.baseNumber) : undefined;
    if (!base) return row && unpack(row.body);
    return applyPatch(unpack(base.body), row && unpack(row.body)) as unknown as PackedWave;
  }

  private row(number: number): Row | undefined {
    return this.database.get('SELECT base_number AS baseNumber, body FROM packed_waves WHERE number = ?', number);
  }
}
