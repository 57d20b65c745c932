import { render } from "preact";

render(<h1>firn</h1>, document.body);
