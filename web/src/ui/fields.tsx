import { Search } from "lucide-preact";
import type { ComponentChildren, InputHTMLAttributes } from "preact";
import { useEffect, useId, useRef, useState } from "preact/hooks";

import { navigate, useParam, withParams } from "../lib/router";

type InputProps = Pick<
  InputHTMLAttributes,
  "name" | "required" | "placeholder" | "defaultValue" | "autocomplete" | "onInput"
>;

export function Field(props: InputProps & { label: string; hint?: string; secret?: boolean }) {
  const { label, hint, secret, ...input } = props;
  const id = useId();
  const shared = { id, spellcheck: false, autocomplete: "off", "aria-describedby": `${id}-hint` };
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {secret ? (
        <input type="password" {...shared} {...input} />
      ) : (
        <input type="text" autocapitalize="off" {...shared} {...input} />
      )}
      {hint && (
        <p id={`${id}-hint`} class="muted small">
          {hint}
        </p>
      )}
    </div>
  );
}

interface SelectProps {
  label: string;
  /** Each value with its label. */
  options: (readonly [string, string])[];
  name?: string;
  value?: string;
  onChange?: (value: string) => void;
}

export const Select = ({ label, options, onChange, ...rest }: SelectProps) => (
  <select aria-label={label} onChange={(event) => onChange?.(event.currentTarget.value)} {...rest}>
    {options.map(([value, text]) => (
      <option key={value} value={value}>
        {text}
      </option>
    ))}
  </select>
);

export const SelectField = (props: SelectProps) => (
  <label class="field">
    <span>{props.label}</span>
    <Select {...props} />
  </label>
);

interface TickProps {
  name: string;
  checked?: boolean;
  onChange?: (checked: boolean) => void;
  children: ComponentChildren;
}

export const Tick = ({ children, onChange, ...input }: TickProps) => (
  <label class="row tick">
    <input
      type="checkbox"
      onChange={(event) => onChange?.(event.currentTarget.checked)}
      {...input}
    />
    {children}
  </label>
);

const TYPING_PAUSE_MS = 200;

/** Keeps its text in a parameter of the URL. */
export function Filter(props: { param: string; label: string; autoFocus?: boolean }) {
  const inUrl = useParam(props.param);
  const [typed, setTyped] = useState<string>();
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    if (typed === undefined) return;
    const timer = setTimeout(() => {
      navigate(withParams({ [props.param]: typed, page: "", before: "" }), "replace");
      setTyped(undefined);
    }, TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed, props.param]);
  useEffect(() => {
    if (props.autoFocus) input.current?.focus();
  }, [props.autoFocus]);
  return (
    <div class="filter">
      <Search size={15} />
      <input
        ref={input}
        type="search"
        aria-label={props.label}
        placeholder={props.label}
        spellcheck={false}
        value={typed ?? inUrl}
        onInput={(event) => setTyped(event.currentTarget.value)}
      />
    </div>
  );
}

export const splitList = (text: string) =>
  text
    .split(",")
    .map((each) => each.trim())
    .filter(Boolean);
