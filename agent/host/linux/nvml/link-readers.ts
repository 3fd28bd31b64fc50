import { bitErrorRate } from '../../bit-error-rate.js';
import type { GpuSample } from '../../nvml.js';
import { nvmlConstants as C } from './nvml-abi.js';
import { FieldQuery, type NvmlDevice } from './nvml-device.js';

/** By generation and driver. A healthy link counts a CRC error now and then, so those are summed apart. */
const ERROR_FIELDS = [
  // Up to Hopper.
  {
    errors: [C.NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY, C.NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY],
    crc: [C.NVML_FI_DEV_NVLINK_ERROR_DL_CRC],
    isByLink: true,
  },
  // From Blackwell on. DCGM's health watch fails on one of any of these.
  {
    errors: [
      C.NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS,
      C.NVML_FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS,
      C.NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS,
      C.NVML_FI_DEV_NVLINK_COUNT_EFFECTIVE_ERRORS,
      C.NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS,
    ],
    crc: [],
    hasErrorRates: true,
    isByLink: true,
  },
  // Old drivers have only totals.
  {
    errors: [C.NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL, C.NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL],
    crc: [C.NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL, C.NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL],
    isByLink: false,
  },
];

/** More than any GPU has. It bounds the request where a driver answers nonsense. */
const MAX_C2C_LINKS = 32;

/** A link that goes down stops answering. Its count stays in the sum, which would otherwise look like a reset. */
class CounterSum {
  private readonly counts: number[] = [];

  constructor(private readonly query: FieldQuery) {}

  read(): number | undefined {
    if (!this.query.run().hasAnyValue()) return undefined;
    for (let cell = 0; cell < this.query.length; cell++)
      this.counts[cell] = this.query.value(cell) ?? this.counts[cell] ?? 0;
    return this.counts.reduce((total, count) => total + count);
  }
}

function answeringLinks(device: NvmlDevice): number | undefined {
  for (let link = C.NVML_NVLINK_MAX_LINKS - 1; link >= 0; link--) {
    if (device.uint('nvmlDeviceGetNvLinkState', link) !== undefined) return link + 1;
  }
  return undefined;
}

/** How many links the device has, up or not. Its own count comes first: a link that it lacks may answer "inactive". */
export function countNvlinks(device: NvmlDevice): number | undefined {
  return new FieldQuery(device, [C.NVML_FI_DEV_NVLINK_LINK_COUNT]).run().value(0) ?? answeringLinks(device);
}

/** The state and errors of one GPU's links, by whichever fields its driver and generation have. */
export class NvlinkReader {
  private readonly links: number;
  private readonly states: FieldQuery;
  private readonly choices: { errors: CounterSum; crc: CounterSum; hasErrorRates?: boolean }[];
  private chosen: NvlinkReader['choices'][number] | undefined;

  constructor(private readonly device: NvmlDevice) {
    // Link numbers have gaps on a bridged card, and links that have not trained yet may not be counted.
    this.links = Math.max(C.NVML_NVLINK_MAX_LINKS, countNvlinks(device) ?? 0);
    this.states = new FieldQuery(device, [C.NVML_FI_DEV_NVLINK_GET_STATE], this.links);
    this.choices = ERROR_FIELDS.map(({ errors, crc, isByLink, hasErrorRates }) => {
      const sumOf = (ids: number[]) => new CounterSum(new FieldQuery(device, ids, isByLink ? this.links : 1));
      return { errors: sumOf(errors), crc: sumOf(crc), hasErrorRates };
    });
  }

  /** A link asleep to save power is up. */
  activeLinks(): number | undefined {
    let active: number | undefined;
    this.states.run();
    for (let link = 0; link < this.links; link++) {
      const state = this.states.value(link) ?? this.device.uint('nvmlDeviceGetNvLinkState', link);
      if (state !== undefined) active = (active ?? 0) + (state === C.NVML_NVLINK_STATE_INACTIVE ? 0 : 1);
    }
    return active;
  }

  addErrors(values: GpuSample['values']): void {
    this.chosen ??= this.choices.find(({ errors }) => errors.read() !== undefined);
    values.nvlink_errors_total = this.chosen?.errors.read();
    values.nvlink_crc_errors_total = this.chosen?.crc.read();
    if (!this.chosen?.hasErrorRates) return;
    values.nvlink_effective_errors_per_bit = this.worstErrorRate(C.NVML_FI_DEV_NVLINK_COUNT_EFFECTIVE_BER);
    values.nvlink_symbol_errors_per_bit = this.worstErrorRate(C.NVML_FI_DEV_NVLINK_COUNT_SYMBOL_BER);
  }

  /** Each link is asked apart: for all at once the driver adds up their packed values, which is no rate. */
  private worstErrorRate(id: number): number | undefined {
    const query = new FieldQuery(this.device, [id], this.links).run();
    const rates = Array.from({ length: this.links }, (_, link) => query.value(link) ?? [])
      .flat()
      .map((packed) =>
        bitErrorRate(
          (packed >> C.NVML_NVLINK_BER_MANTISSA_SHIFT) & C.NVML_NVLINK_BER_MANTISSA_WIDTH,
          (packed >> C.NVML_NVLINK_BER_EXP_SHIFT) & C.NVML_NVLINK_BER_EXP_WIDTH,
        ),
      );
    return rates.length > 0 ? Math.max(...rates) : undefined;
  }
}

/** Counts the CRC errors and replays of a superchip's links to its CPU. Other GPUs have none, and are not asked. */
export function c2cErrors(device: NvmlDevice): Pick<CounterSum, 'read'> {
  const links = new FieldQuery(device, [C.NVML_FI_DEV_C2C_LINK_COUNT]).run().value(0) ?? 0;
  const ids = [
    C.NVML_FI_DEV_C2C_LINK_ERROR_INTR,
    C.NVML_FI_DEV_C2C_LINK_ERROR_REPLAY,
    C.NVML_FI_DEV_C2C_LINK_ERROR_REPLAY_B2B,
  ];
  return new CounterSum(new FieldQuery(device, ids, Math.min(links, MAX_C2C_LINKS)));
}
