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
function keyOf(columns: readonly Column[]): string {
  return columns.map(({ cohort, stack, subject, time }) => `${cohort}\n${stack}\n${subject} ${time}`).join('\n');
}

/** Like parts have the same columns in every wave, so a row names their layout and holds only numbers. */
export class LayoutStore {
  private readonly byId = new Map<number, readonly Column[]>();
  private readonly ids = new Map<string, number>();

  constructor(private readonly database: Database) {}

  load(): void {
    this.byId.clear();
    this.ids.clear();
    for (const { id, columns } of this.database.all<{ id: number; columns: string }>('SELECT * FROM part_layouts'))
      this.remember(id, JSON.parse(columns));
  }

  idOf(columns: readonly Column[]): number {
    const known = this.ids.get(keyOf(columns));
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
    this.ids.set(keyOf(columns), id);
    return id;
  }
}
