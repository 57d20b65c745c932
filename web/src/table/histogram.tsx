import type { Files } from "../api/types";
import { count, short, size } from "../lib/format";

export function Histogram({ files: { histogram, target_file_bytes } }: { files: Files }) {
  const most = Math.max(1, ...histogram.map((bar) => bar.files));
  return (
    <ol class="histogram" aria-label="Data files by size">
      {histogram.map(({ from_bytes, below_bytes, files, bytes }) => {
        const below = below_bytes ?? Infinity;
        const range = below_bytes ? `< ${size(below_bytes)}` : `≥ ${size(from_bytes)}`;
        const isTarget = from_bytes <= target_file_bytes && target_file_bytes < below;
        return (
          <li key={from_bytes} title={`${count(files, "file")}, ${size(bytes)} in all`}>
            <span class={isTarget ? "range strong" : "range muted"}>{range}</span>
            <span class={isTarget ? "track target" : "track"}>
              {files > 0 && <i style={{ width: `${(100 * files) / most}%` }} />}
            </span>
            <span class={files ? "strong" : "muted"}>{short(files)}</span>
          </li>
        );
      })}
    </ol>
  );
}
