import { z } from 'zod';
import { durationSchema } from '../../shared/time/duration.js';

const MAX_CELSIUS = 1000;

const periodSchema = durationSchema('10ms', '1d');

const redfishSchema = z.strictObject({
  url: z
    .url({ protocol: /^https?$/, error: 'must be an https:// address' })
    .refine((url) => !url.includes('@'), 'must hold no user or password: use user and passwordFile')
    .refine(
      (url) => !/^http:/i.test(url) || /^http:\/\/(?:localhost|127(?:\.\d+){3}|\[::1\])(?::\d+)?(?:\/|$)/i.test(url),
      'must be an https:// address, since http:// would send the password unencrypted',
    )
    .describe("This node's own BMC, as `https://HOST`"),
  user: z.string().min(1).describe('The Redfish user; the ReadOnly role is enough'),
  passwordFile: z.string().min(1).describe("A file that holds that user's password"),
  certificateFile: z
    .string()
    .min(1)
    .optional()
    .describe("The BMC's self-signed certificate or its authority's, in PEM. Default: the system's authorities"),
  leakPeriod: durationSchema('10ms', '1m').default(2).describe('Time between readings of the leak detectors'),
  timeout: durationSchema('10ms', '1m').default(15).describe('How long the BMC may take to answer one request'),
});

export type RedfishSettings = z.output<typeof redfishSchema>;

const bmcSchema = z
  .strictObject({
    address: z
      .string()
      .regex(/^\w[\w.:-]*$/, 'must be a host name or address')
      .optional()
      .describe("The BMC's LAN address. Default: the node's own IPMI device"),
    port: z.int().min(1).max(65_535).default(623).describe("The BMC's LAN port"),
    user: z.string().min(1).optional().describe('The IPMI user on the LAN; the USER privilege is enough'),
    passwordFile: z.string().min(1).optional().describe("A file that holds that user's password"),
    cipherSuite: z.int().min(0).max(17).optional().describe("The IPMI cipher suite. Default: ipmitool's choice"),
    period: periodSchema.optional().describe('Time between readings. Default: three slow periods'),
    redfish: redfishSchema.optional().describe('Also read sensors and leak detectors over Redfish'),
  })
  .refine(({ address, passwordFile }) => address === undefined || passwordFile !== undefined, {
    path: ['passwordFile'],
    error: 'is needed with an address',
  });

export const telemetrySettings = {
  telemetry: z
    .strictObject({
      period: periodSchema.default(1).describe('Time between samples'),
      slowPeriod: periodSchema
        .optional()
        .describe('Time between samples of the host, RDMA ports and DCGM. Default: ten periods'),
      block: durationSchema('1ms', '30d').default(10).describe('Time that one block of samples covers'),
      nvmlLibrary: z.string().min(1).default('libnvidia-ml.so.1').describe("The name or path of NVIDIA's NVML library"),
      kernelLog: z.string().min(1).default('/dev/kmsg').describe("The kernel's log device, or a file in its format"),
      dcgm: z
        .union([z.enum(['dcgmi', 'none']), z.url({ protocol: /^https?$/ })], {
          error: "must be dcgmi, none or the URL of a dcgm-exporter's metrics",
        })
        .default('dcgmi')
        .describe("Where profiling fields come from: `dcgmi` if it is installed, `none`, or a dcgm-exporter's URL"),
    })
    .prefault({}),
  bmc: z
    .union([z.literal('none'), bmcSchema])
    .prefault({})
    .describe('How to reach the BMC, or `none` where the node has none'),
  safety: z
    .strictObject({
      gpuTemperatureCelsius: z
        .number()
        .positive()
        .max(MAX_CELSIUS)
        .optional()
        .describe("Load stops at this GPU temperature. Default: 2 °C past the GPU's own slowdown temperature"),
      memoryTemperatureCelsius: z
        .number()
        .positive()
        .max(MAX_CELSIUS)
        .default(100)
        .describe('Load stops at this GPU memory temperature'),
      inletTemperatureCelsius: z
        .number()
        .positive()
        .max(MAX_CELSIUS)
        .default(45)
        .describe('Load stops at this inlet temperature'),
      powerSupply: z.boolean().default(true).describe('Whether load stops when a power supply is lost'),
      readings: z.int().min(2).max(3600).default(2).describe('How many unsafe readings in a row stop the load'),
    })
    .prefault({}),
};

type TelemetrySettings = z.output<z.ZodObject<typeof telemetrySettings>>;

export function linuxHostOptions({ telemetry }: TelemetrySettings): { nvmlLibrary: string; kernelLogPath: string } {
  return { nvmlLibrary: telemetry.nvmlLibrary, kernelLogPath: telemetry.kernelLog };
}

export function slowPeriodMs({ telemetry }: TelemetrySettings): number {
  return 1000 * (telemetry.slowPeriod ?? 10 * telemetry.period);
}

export function bmcPeriodMs(settings: TelemetrySettings): number {
  const period = settings.bmc === 'none' ? undefined : settings.bmc.period;
  return period === undefined ? 3 * slowPeriodMs(settings) : period * 1000;
}

export function redfishOf({ bmc }: Pick<TelemetrySettings, 'bmc'>): RedfishSettings | undefined {
  return bmc === 'none' ? undefined : bmc.redfish;
}
