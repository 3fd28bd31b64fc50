import { MIB } from './units.js';

/** Past any of these, input is refused before it is read whole. */
export const limits = {
  toolOutputBytes: 256 * MIB,
  /** One line of a log, or one run of a tool that is not read line by line. */
  toolRunBytes: 16 * MIB,
  /** Values and events of all the logs that one command reads, after repeats are thinned out. */
  logValues: 300_000,
  /** About what fits in an import's body, so that more is refused before the logs are read to their end. */
  importValues: 100_000,
  tableBytes: 1024 * MIB,
  /** What the rows of all tables take in memory, once packed. */
  heldTableBytes: 240 * MIB,
  /** The subjects of tables of results, or the GPUs of telemetry logs. */
  tableSubjects: 250_000,
  /** What one archive unpacks to, with all the archives inside it. */
  unpackedBytes: 1024 * MIB,
  /** Archives inside archives, where a `.tar.gz` is two. */
  archiveDepth: 6,
  /** A zip file lists its entries at its end, so one in a pipe or in another archive is held in memory. */
  heldZipBytes: 64 * MIB,
  inputFiles: 100_000,
  settingsBytes: MIB,
  settingsDepth: 32,
  httpBodyBytes: MIB,
  /** The values of imported logs, as JSON. Their texts are sent in chunks. */
  importBodyBytes: 24 * MIB,
  grpcMessageBytes: 4 * MIB,
  decodedBlockBytes: 16 * MIB,
  seriesPerNode: 4096,
  nodesInHostList: 100_000,
  spoolBytes: 1024 * MIB,
  keptRecordBytes: 64 * MIB,
  collectorAddresses: 8,
} as const;
