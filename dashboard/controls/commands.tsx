/** Sends what the operator asks for, after a question where it is dangerous, and shows what went wrong. */
import { type ComponentChildren, createContext, type VNode } from 'preact';
import { useContext, useState } from 'preact/hooks';
import { messageOf } from '../../src/text/printable.js';
import { post } from '../data/endpoint.js';
import { Mark } from '../mark.js';
import { Text } from '../text.js';
import { Confirmation, type Warning } from './confirmation.js';

type Send = (path: string, body: object, warning?: Warning) => void;

const SendContext = createContext<Send>(() => {});

export const useSend = (): Send => useContext(SendContext);

export function Commands({ onDone, children }: { onDone: () => void; children: ComponentChildren }): VNode {
  const [asked, setAsked] = useState<{ path: string; body: object; warning: Warning }>();
  const [failure, setFailure] = useState<string>();
  const send: Send = (path, body, warning) => {
    if (warning !== undefined) return setAsked({ path, body, warning });
    setFailure(undefined);
    post(path, body).then(onDone, (error: unknown) => setFailure(messageOf(error)));
  };
  return (
    <SendContext.Provider value={send}>
      {children}
      {asked && (
        <Confirmation
          warning={asked.warning}
          onAnswer={(isConfirmed) => {
            setAsked(undefined);
            if (isConfirmed) send(asked.path, asked.body);
          }}
        />
      )}
      {failure !== undefined && (
        <div class="toast" role="alert">
          <Mark tone="error" />
          <p>
            <strong>The control failed.</strong> <Text>{failure}</Text>
          </p>
          <button onClick={() => setFailure(undefined)}>Dismiss</button>
        </div>
      )}
    </SendContext.Provider>
  );
}
