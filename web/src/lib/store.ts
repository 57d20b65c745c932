import { useLayoutEffect, useState } from "preact/hooks";

/** A value that outlives any one component. */
export class Store<T> {
  readonly listeners = new Set<() => void>();

  constructor(public value: T) {}

  set(value: T) {
    this.value = value;
    for (const listener of this.listeners) listener();
  }
}

export function useStore<T>(store: Store<T>): T {
  const [, setSeen] = useState(store.value);
  useLayoutEffect(() => {
    const listener = () => setSeen(store.value);
    store.listeners.add(listener);
    listener();
    return () => void store.listeners.delete(listener);
  }, [store]);
  return store.value;
}
