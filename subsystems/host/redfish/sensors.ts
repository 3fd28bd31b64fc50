import { groupBy } from '../../../shared/collections.js';
import type { JsonObject } from '../../../shared/model/json.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import { asArray, asObject, asText } from '../../../shared/parsing/find-json.js';
import { isInletName } from '../tools/ipmi-sensors.js';
import { linkOf, type RedfishClient, ResourceError } from './client.js';
import type { ChassisLinks } from './layout.js';

/** A sensor, fan, supply or coolant connector that is present. */
export interface Part {
  name: string;
  values: Partial<Record<MetricName, number>>;
  /** The BMC's own verdict, on IPMI's scale: 0 is sound, 1 a warning and 2 critical. */
  alarm: number;
}

const ALARMS: Record<string, number> = { Warning: 1, Critical: 2 };
/** A sensor that is not fitted, such as that of an empty drive bay, calls its health critical. */
const NOT_READING = ['Absent', 'Disabled', 'StandbyOffline', 'UnavailableOffline', 'Starting', 'Updating'];
const COOLANT_NAME = /coolant|liquid|water/i;
const TYPES_BY_UNIT: Record<string, string> = { Cel: 'Temperature', W: 'Power', V: 'Voltage', RPM: 'Rotational' };

function numberIn(value: unknown, divisor = 1): number | undefined {
  return typeof value === 'number' ? value / divisor : undefined;
}

function nameOf({ Name, FanName, Id }: JsonObject): string {
  return (asText(Name ?? FanName ?? Id) ?? '').trim().slice(0, 100) || 'unnamed sensor';
}

/** The name decides what is the inlet, since a DGX gives the context `Intake` to every sensor, its GPUs' too. */
function temperatureMetric(resource: JsonObject): MetricName {
  const [name, context = ''] = [nameOf(resource), asText(resource.PhysicalContext)];
  const isCoolant = COOLANT_NAME.test(name);
  if (context === 'LiquidInlet' || (isCoolant && /inlet|supply/i.test(name))) return 'coolant_supply_celsius';
  if (context === 'LiquidOutlet' || (isCoolant && /outlet|return/i.test(name))) return 'coolant_return_celsius';
  const isInlet = isInletName(name) && !/^(?:GPU|CPU|Power|Memory|Storage|Network)/.test(context);
  return isInlet ? 'inlet_temperature_celsius' : 'bmc_temperature_celsius';
}

function sensorValues(sensor: JsonObject): Part['values'] {
  const { Reading, ReadingType, ReadingUnits } = sensor;
  switch (ReadingType ?? TYPES_BY_UNIT[String(ReadingUnits)]) {
    case 'Temperature':
      return { [temperatureMetric(sensor)]: numberIn(Reading) };
    case 'Power':
      return { bmc_power_watts: numberIn(Reading) };
    case 'Voltage':
      return { bmc_voltage_volts: numberIn(Reading) };
    case 'Rotational':
      return { fan_speed_rpm: numberIn(Reading) };
    case 'Percent':
      return /fan/i.test(nameOf(sensor)) ? { fan_speed_ratio: numberIn(Reading, 100) } : {};
    case 'LiquidFlow':
      return { coolant_liters_per_second: numberIn(Reading) };
    case 'LiquidFlowLPM':
      return { coolant_liters_per_second: numberIn(Reading, 60) };
    default:
      return {};
  }
}

function connectorValues(connector: JsonObject): Part['values'] {
  const reading = (property: string, divisor = 1) => numberIn(asObject(connector[property]).Reading, divisor);
  return {
    coolant_supply_celsius: reading('SupplyTemperatureCelsius'),
    coolant_return_celsius: reading('ReturnTemperatureCelsius'),
    coolant_liters_per_second: reading('FlowLitersPerMinute', 60),
  };
}

function fanValues({ Reading, ReadingUnits }: JsonObject): Part['values'] {
  return ReadingUnits === 'Percent'
    ? { fan_speed_ratio: numberIn(Reading, 100) }
    : { fan_speed_rpm: numberIn(Reading) };
}

function supplyValues({ Status, LineInputStatus, LineInputVoltage }: JsonObject): Part['values'] {
  const { Health, State } = asObject(Status);
  const isLost = Health === 'Critical' || LineInputStatus === 'LossOfInput' || State === 'UnavailableOffline';
  return { power_supply_failed: Number(isLost), bmc_voltage_volts: numberIn(LineInputVoltage) };
}

/** Every part of every chassis. An absent supply is named in `emptyBays`, since it may have been pulled. */
export async function readParts(
  client: RedfishClient,
  layout: readonly ChassisLinks[],
): Promise<{ parts: Part[]; emptyBays: string[]; problems: string[] }> {
  const found: { resource: JsonObject; values: Part['values'] }[] = [];
  const problems: string[] = [];
  const add = (resources: unknown, valuesOf: (resource: JsonObject) => Part['values']): void => {
    for (const resource of asArray(resources).map(asObject)) found.push({ resource, values: valuesOf(resource) });
  };
  const members = async (link: string | undefined): Promise<JsonObject[]> => {
    const collection = await client.members(link);
    problems.push(...collection.problems);
    return collection.members;
  };
  for (const chassis of layout) {
    try {
      const [thermal, power] = [await client.get(chassis.thermal), await client.get(chassis.power)];
      // Where a chassis has both forms, the older takes two requests and the newer may take hundreds.
      if (thermal.Temperatures === undefined) add(await members(chassis.sensors), sensorValues);
      else {
        add(thermal.Temperatures, (one) => ({ [temperatureMetric(one)]: numberIn(one.ReadingCelsius) }));
        add(thermal.Fans, fanValues);
        add(power.PowerControl, (one) => ({ bmc_power_watts: numberIn(one.PowerConsumedWatts) }));
        add(power.Voltages, (one) => ({ bmc_voltage_volts: numberIn(one.ReadingVolts) }));
      }
      add(
        asArray(power.PowerSupplies).length > 0 ? power.PowerSupplies : await members(chassis.supplies),
        supplyValues,
      );
      add(await members(chassis.coolantConnectors), connectorValues);
    } catch (error) {
      if (!(error instanceof ResourceError)) throw error;
      problems.push(error.message);
    }
  }

  const [parts, emptyBays]: [Part[], string[]] = [[], []];
  for (const [name, all] of groupBy(found, ({ resource }) => nameOf(resource))) {
    // Two chassis may list one sensor, and some BMCs give all of their supplies one name.
    const namesakes = [...new Map(all.map((one) => [linkOf(one.resource) ?? one, one])).values()];
    for (const [index, { resource, values }] of namesakes.entries()) {
      const own = namesakes.length > 1 ? `${name} (${index + 1})` : name;
      const { State, Health } = asObject(resource.Status);
      const isSupply = values.power_supply_failed !== undefined;
      if (isSupply && State === 'Absent') emptyBays.push(own);
      else if (isSupply || !NOT_READING.includes(String(State)))
        parts.push({ name: own, values, alarm: ALARMS[String(Health)] ?? 0 });
    }
  }
  return { parts, emptyBays, problems };
}

export interface LeakDetector {
  name: string;
  state: 'dry' | 'wet' | 'failed';
}

/** Nothing for a detector that is not fitted. A broken one may say `Critical` too, but its own state is then not `Enabled`. */
export function readLeakDetector({ Id, Name, DetectorState, Status }: JsonObject): LeakDetector | undefined {
  const { State = 'Enabled' } = asObject(Status);
  if (State === 'Absent' || DetectorState === 'Absent') return undefined;
  const name = (asText(Id ?? Name) ?? 'leak detector').slice(0, 100);
  if (State === 'Enabled' && DetectorState === 'OK') return { name, state: 'dry' };
  const isWet = State === 'Enabled' && (DetectorState === 'Warning' || DetectorState === 'Critical');
  return { name, state: isWet ? 'wet' : 'failed' };
}
