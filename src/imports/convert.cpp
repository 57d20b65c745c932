#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "imports/file_compatibility.h"
#include "table/read/file_reader.h"
#include "table/write/data_writer.h"

namespace firn::imports {

Result<iceberg::DataFile> Convert(const Job& job, const table::TableFiles& files,
                                  const SourceFile& file, const FileCompatibility& fit,
                                  const Shape& shape, const iceberg::PartitionSpec& spec) {
  const iceberg::Schema schema = shape.ToSchema();
  const table::ReadSchema target{schema, table::ToArrow(schema), fit.meaning, {spec}, {}, true};
  // One file, as deletes go by the rows' positions.
  const table::Settings settings{.target_file_bytes = storage::kMaxWriteBytes};
  table::DataWriter writer({files, schema, settings, job.context.ids, spec.id, file.partition,
                            job.resources, 0, CopyName(file) + '-'});
  const iceberg::DataFile entry{.spec_id = spec.id, .partition = file.partition};
  const auto write = [&](const table::Batch& batch) -> Status {
    FIRN_TRY(job.Tell("copying", 0, 0));
    // Without its ids, it is read by the names that the source means.
    arrow::FieldVector fields = batch->schema()->fields();
    for (auto& field : fields) field = field->RemoveMetadata();
    const auto bare =
        arrow::RecordBatch::Make(arrow::schema(fields), batch->num_rows(), batch->columns());
    const auto projection = FIRN_TRY(table::Projection::Make(target, entry, *bare->schema()));
    return batch->num_rows() == 0 ? Status() : writer.Write(FIRN_TRY(projection.Apply(*bare)));
  };
  FIRN_TRY(Within(file.uri, Catching(ErrorKind::kInvalid, [&]() -> Status {
                    FIRN_TRY(table::ReadParquetAsWritten(
                        *FIRN_TRY(job.access.Open(file.uri)),
                        {1, job.resources.memory / 2, job.resources.scratch}, write));
                    return writer.Finish();
                  })));
  if (writer.written().size() != 1) return TooLarge("{} is too large to convert", file.uri);
  FIRN_TRY(
      Within(file.uri,
             CheckMoments(schema, writer.written()[0], [&] { return job.FooterOf(file); }, true)));
  return writer.written()[0];
}

}  // namespace firn::imports
