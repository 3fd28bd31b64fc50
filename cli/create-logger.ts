import { Option } from 'commander';
import { pino, stdTimeFunctions } from 'pino';
import type { Logger } from '../shared/logger.js';
import { escapeControls } from './terminal.js';

const logLevels = ['debug', 'info', 'warn', 'error'] as const;

export type LogLevel = (typeof logLevels)[number];

/** JSON lines on stderr. A line that cannot be written is lost, and the next is tried. */
export function createLogger(level: LogLevel): Logger {
  const formatters = { level: (label: string): object => ({ level: label }) };
  return pino(
    { level, base: undefined, timestamp: stdTimeFunctions.isoTime, formatters },
    { write: (line) => void process.stderr.write(escapeControls(line)) },
  );
}

export function logLevelOption(): Option {
  return new Option('--log-level <level>', 'the lowest level to log')
    .choices(logLevels)
    .default('info')
    .env('AIRWORTHY_LOG_LEVEL');
}
