import { FileText, Upload } from "lucide-preact";
import { useState } from "preact/hooks";

import { count, size } from "../lib/format";

export function DropZone({ files, onFiles }: { files: File[]; onFiles: (files: File[]) => void }) {
  const [isOver, setOver] = useState(false);
  const take = (list: FileList | null | undefined) => {
    if (list?.length) onFiles(Array.from(list));
  };
  const bytes = files.reduce((sum, file) => sum + file.size, 0);
  const chosen = files.length > 1 ? count(files.length, "file") : files[0]?.name;
  return (
    <label
      class={isOver ? "drop-zone over" : "drop-zone"}
      onDragOver={(event) => {
        event.preventDefault();
        setOver(true);
      }}
      onDragLeave={() => setOver(false)}
      onDrop={(event) => {
        event.preventDefault();
        setOver(false);
        take(event.dataTransfer?.files);
      }}
    >
      <input
        class="unseen"
        type="file"
        multiple
        aria-label="Files"
        onChange={(event) => {
          take(event.currentTarget.files);
          // So that the same file can be chosen again.
          event.currentTarget.value = "";
        }}
      />
      <span class="empty-icon">{chosen ? <FileText size={20} /> : <Upload size={20} />}</span>
      <span class="strong">{chosen ?? "Drop a file here, or choose one"}</span>
      <span class="muted small">{chosen ? size(bytes) : "CSV, TSV, JSON, Parquet or ORC"}</span>
    </label>
  );
}
