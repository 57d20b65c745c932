import { defineConfig } from "vite";

const SERVER = "http://127.0.0.1:8181";

export default defineConfig({
  base: "/ui/",
  build: { modulePreload: { polyfill: false }, reportCompressedSize: false },
  // For `npm run dev`, beside `make run`.
  server: { proxy: { "/api": SERVER, "/iceberg": SERVER } },
});
