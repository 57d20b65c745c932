import { useEffect } from "preact/hooks";

import { signIn } from "../api/session";
import { Notice, Problem } from "../ui/feedback";
import { Field } from "../ui/fields";
import { Prose } from "../ui/text";
import { useTask, valuesOf } from "../ui/use-task";
import { Logo } from "./logo";

/** It stands in for the view that was asked for, so the URL stays. */
export function SignIn({ notice }: { notice?: string }) {
  const task = useTask();
  useEffect(() => {
    document.title = "Sign in · firn";
    document.querySelector("input")?.focus();
  }, []);
  return (
    <main class="sign-in">
      <Logo size={44} />
      <h1>Sign in to firn</h1>
      <form
        class="card stack"
        onSubmit={(event) => {
          event.preventDefault();
          const values = valuesOf(event.currentTarget);
          task.run(() => signIn(values("access"), values("secret")));
        }}
      >
        {notice && !task.error && (
          <Notice tone="warn" role="alert">
            <Prose text={notice} />
          </Notice>
        )}
        <Field label="Access key" name="access" autocomplete="username" required />
        <Field label="Secret key" name="secret" autocomplete="current-password" secret required />
        <Problem error={task.error} />
        <button class="primary" aria-disabled={task.busy}>
          Sign in
        </button>
      </form>
      <p class="muted">
        Or run <code>firn ui</code> for a one-time link.
      </p>
    </main>
  );
}
