import { AirworthyError } from '../../shared/errors.js';
import type { Measurement } from '../../shared/model/measurement.js';
import type { Database } from './database.js';

/** What one value in a row of a part's history is. */
export interface Column extends Pick<Measurement, 'metric' | 'labels' | 'conditions'> {
  cohort: string;
  check: string;
  stack: string;
  /** Its places among the part's subjects, and among the row's times. */
  subject: number;
  time: number;
}

/** The cohort and the stack together say what the check, metric, labels and conditions are. */
function areAlike(left: readonly Column[], right: readonly Column[]): boolean {
  return (
    left.length === right.length &&
    left.every(({ cohort, stack, subject, time }, place) => {
      const other = right[place] as Column;
      return subject === other.subject && time === other.time && cohort === other.cohort && stack === other.stack;
    })
  );
}

/** Like parts have the same columns in every wave, so a row names their layout and holds only numbers. */
export class LayoutStore {
  private readonly byId = new Map<number, readonly Column[]>();
  private readonly idsByFirstCohort = new Map<string | undefined, number[]>();

  constructor(private readonly database: Database) {}

  load(): void {
    this.byId.clear();
    this.idsByFirstCohort.clear();
    for (const { id, columns } of this.database.all<{ id: number; columns: string }>('SELECT * FROM part_layouts'))
      this.remember(id, JSON.parse(columns));
  }

  idOf(columns: readonly Column[]): number {
    const known = this.idsByFirstCohort
      .get(columns[0]?.cohort)
      ?.findLast((id) => areAlike(this.columnsOf(id), columns));
    if (known !== undefined) return known;
    const { lastInsertRowid } = this.database.run('INSERT INTO part_layouts VALUES (NULL, ?)', JSON.stringify(columns));
    return this.remember(Number(lastInsertRowid), columns);
  }

  columnsOf(id: number): readonly Column[] {
    const columns = this.byId.get(id);
    if (!columns) throw new AirworthyError('corrupt', `the store has lost layout ${id} of the parts' history`);
    return columns;
  }

  idsWith(cohort: string): number[] {
    return [...this.byId].flatMap(([id, columns]) => (columns.some((column) => column.cohort === cohort) ? id : []));
  }

  private remember(id: number, columns: readonly Column[]): number {
    this.byId.set(id, columns);
    const first = columns[0]?.cohort;
    this.idsByFirstCohort.set(first, [...(this.idsByFirstCohort.get(first) ?? []), id]);
    return id;
  }
}
