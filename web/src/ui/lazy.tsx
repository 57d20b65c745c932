import type { ComponentType } from "preact";

import { useLoad } from "../api/use-api";
import { Loaded } from "./feedback";

/** Keeps a large library out of the first download. */
export function lazy<P extends object>(load: () => Promise<ComponentType<P>>) {
  return function Lazy(props: P) {
    return <Loaded from={useLoad("code", load)}>{(Inner) => <Inner {...props} />}</Loaded>;
  };
}
