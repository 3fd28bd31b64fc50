import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { Derivation, StepOutputs } from '../../../shared/api/dashboard-views.js';
import { formatDuration, formatTime, formatValue } from '../../../shared/format.js';
import type { CheckResult, OutputRef } from '../../../shared/model/result.js';
import { Empty, Panel, Prose, Scroller } from '../../ui/layout.js';
import { usePage } from '../../ui/table.js';
import { Download, Loaded } from '../parts/page.js';
import { path } from '../state/address.js';
import { useResource } from '../state/resources.js';

const MAX_CHARACTERS = 300_000;

type Marks = Derivation['marks'];

/** The end of a long output, or the part around the mark of middle value. It scrolls to that mark, within its own frame. */
function MarkedText({ text, marks }: { text: string; marks: Marks }): VNode {
  const shown = useRef<HTMLElement>(null);
  const valueAt = ({ start, end }: Marks[number]): number => Number(text.slice(start, end));
  const middle = marks.toSorted((left, right) => valueAt(left) - valueAt(right))[marks.length >> 1];
  const end = Math.min(text.length, Math.max(MAX_CHARACTERS, (middle?.end ?? text.length) + MAX_CHARACTERS / 2));
  let place = Math.max(0, end - MAX_CHARACTERS);
  const pieces: ComponentChildren[] = [];
  for (const mark of marks) {
    if (mark.start < place || mark.end > end) continue;
    pieces.push(
      text.slice(place, mark.start),
      <mark ref={mark === middle ? shown : undefined}>{text.slice(mark.start, mark.end)}</mark>,
    );
    place = mark.end;
  }
  useEffect(() => {
    const [frame, mark] = [shown.current?.closest('.scroller'), shown.current];
    if (!frame || !mark) return;
    const right = mark.offsetLeft + mark.offsetWidth * 2;
    frame.scrollTo(right - frame.clientWidth, mark.offsetTop - frame.clientHeight / 2);
  }, [text, middle?.start]);
  return (
    <pre>
      {pieces}
      {text ? text.slice(place, end) : 'It printed nothing.'}
    </pre>
  );
}

function OutputText({ output: { sha256, name }, marks }: { output: OutputRef; marks: Marks }): VNode {
  const address = path`/outputs/${sha256}`;
  return (
    <Loaded from={useResource<string>(address, [], { asText: true })}>
      {(text) => (
        <>
          <Scroller label={`Output of ${name}`} tall>
            <MarkedText text={text} marks={marks} />
          </Scroller>
          <div class="row meta">
            <Download from={address} name={`${sha256.slice(0, 12)}.txt`}>
              Download
            </Download>
            {text.length > MAX_CHARACTERS && <strong>Only {marks.length > 0 ? 'a part' : 'the end'} is shown.</strong>}
            <code>SHA-256 {sha256}</code>
          </div>
        </>
      )}
    </Loaded>
  );
}

function Output({ output, marks, startsOpen }: { output: OutputRef; marks: Marks; startsOpen: boolean }): VNode {
  const [isOpen, setOpen] = useState(startsOpen);
  useEffect(() => setOpen(startsOpen), [startsOpen]);
  return (
    <details class="output" open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <code>{output.name}</code> <span class="quiet unbroken">{formatValue(output.bytes, 'bytes')}</span>
      </summary>
      {isOpen && output.dropped && (
        <Empty>
          A later recheck has passed, so this output is no longer kept. Its SHA-256 was <code>{output.sha256}</code>.
        </Empty>
      )}
      {isOpen && !output.dropped && <OutputText output={output} marks={marks} />}
    </details>
  );
}

interface Shown {
  /** The last attempt decides, so its first output starts open. */
  isLast: boolean;
  /** The labels of the parts with findings. Commands that name one come first. */
  blamed: string[];
  /** The outputs that hold them come before all others. */
  marks?: Marks;
}

function Outputs({ outputs, isLast, blamed, marks = [] }: Shown & { outputs: OutputRef[] }): VNode {
  const marksOf = ({ sha256 }: OutputRef): Marks => marks.filter((mark) => mark.sha256 === sha256);
  const rank = (output: OutputRef): number =>
    marksOf(output).length > 0 ? -1 : Number(!output.name.split(' ').some((word) => blamed.includes(word)));
  const [shown, more] = usePage(
    outputs.toSorted((left, right) => rank(left) - rank(right)),
    6,
  );
  return (
    <>
      {shown.map((output, place) => (
        <Output
          key={`${place} ${output.sha256}`}
          output={output}
          marks={marksOf(output)}
          startsOpen={isLast && place === 0}
        />
      ))}
      {more}
    </>
  );
}

function PartnersOutputs({ stepId, isLast, blamed }: Shown & { stepId: string }): VNode {
  return (
    <Loaded from={useResource<StepOutputs>(path`/steps/${stepId}/outputs`)}>
      {({ members }) =>
        members.length === 0 ? (
          <Empty>This step kept no tool's output. Its values are from the driver, the kernel or telemetry.</Empty>
        ) : (
          members.map(({ node, outputs }, place) => (
            <div key={node} class="stack">
              <h3>Kept by {node}, in the same step</h3>
              <Outputs outputs={outputs} blamed={blamed} isLast={isLast && place === 0} />
            </div>
          ))
        )
      }
    </Loaded>
  );
}

interface Props extends Omit<Shown, 'marks'> {
  result: CheckResult;
  title: string;
  derivation?: Derivation;
  /** They stand above the outputs. */
  children?: ComponentChildren;
}

export function Attempt({ result, title, derivation, children, ...shown }: Props): VNode {
  const { marks, keptBy } = derivation ?? {};
  const { stepId, status, startedAtMs, endedAtMs, problems, notes, outputs } = result;
  const took = formatDuration((endedAtMs - startedAtMs) / 1000);
  return (
    <Panel title={title} note={`${status.replace('-', ' ')} · ${formatTime(startedAtMs)} · ${took}`}>
      {[...problems, ...notes].map((text) => (
        <p key={text}>
          <Prose>{text}</Prose>
        </p>
      ))}
      {children}
      {keptBy && (
        <>
          <h3>Kept by {keptBy.node}, in the same step</h3>
          <Outputs outputs={keptBy.outputs} marks={marks} {...shown} />
          {outputs.length > 0 && <h3>Kept by this node</h3>}
        </>
      )}
      {outputs.length > 0 && <Outputs outputs={outputs} marks={marks} {...shown} isLast={shown.isLast && !keptBy} />}
      {outputs.length === 0 && !keptBy && <PartnersOutputs stepId={stepId} {...shown} />}
    </Panel>
  );
}
