/** What `GET /demo` and `POST /demo` answer, for the dashboard to draw as buttons. */
export interface DemoPanel {
  /** What one sees, and what to try. */
  readonly intro: string;
  /** One line on how things stand now. */
  readonly note: string;
  readonly groups: readonly DemoGroup[];
}

interface DemoGroup {
  readonly label: string;
  readonly actions: readonly DemoAction[];
}

export interface DemoAction {
  /** `POST /demo` with `{ id }` starts it. */
  readonly id: string;
  readonly label: string;
  /** It is toggled on, or is the one chosen in its group. */
  readonly active?: boolean;
  readonly disabled?: boolean;
}
