import { useState } from "preact/hooks";

import { asError } from "../api/error";

/** Something that the user sets off, which may take a while and may fail. */
export function useTask() {
  const [state, setState] = useState<{ busy: boolean; error?: Error }>({ busy: false });
  const run = (work: () => Promise<void>) => {
    if (state.busy) return;
    setState({ busy: true });
    work().then(
      () => setState({ busy: false }),
      (thrown: unknown) => setState({ busy: false, error: asError(thrown) }),
    );
  };
  return { ...state, run };
}

/** A form's field by its name, trimmed. */
export type Values = (name: string) => string;

export function valuesOf(form: HTMLFormElement): Values {
  const data = new FormData(form);
  return (name) => {
    const value = data.get(name);
    return typeof value === "string" ? value.trim() : "";
  };
}
