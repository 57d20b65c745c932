import { render } from "preact";

import { startSession } from "./api/session";
import { followLinks } from "./lib/router";
import { followTheme } from "./lib/theme";
import { App } from "./shell/app";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/frame.css";
import "./styles/cards.css";
import "./styles/lists.css";
import "./styles/feedback.css";
import "./styles/figures.css";

followTheme();
followLinks();
startSession();
// A file that misses its drop zone would replace the page.
for (const name of ["dragover", "drop"] as const) {
  addEventListener(name, (event) => {
    if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
  });
}
render(<App />, document.getElementById("app") ?? document.body);
