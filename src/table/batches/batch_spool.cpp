#include "table/batches/batch_spool.h"

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>

#include "table/batches/batch_size.h"

namespace firn::table {

Status BatchSpool::Add(const Batch& batch) {
  if (room_ > 0) room_ -= HeldBytes(*batch);
  if (room_ > 0) {
    held_.push_back(batch);
    return {};
  }
  if (!file_) file_ = FIRN_TRY(storage::ScratchFile::Create(folder_));
  schema_ = batch->schema();
  const auto bytes = FIRN_TRY(
      FromArrow(arrow::ipc::SerializeRecordBatch(*batch, arrow::ipc::IpcWriteOptions::Defaults())));
  ends_.push_back((ends_.empty() ? 0 : ends_.back()) + bytes->size());
  return file_->file().Write(std::string_view(*bytes));
}

Result<Batch> BatchSpool::Read(size_t index) const {
  if (index < held_.size()) return held_[index];
  index -= held_.size();
  const int64_t start = index == 0 ? 0 : ends_[index - 1];
  const std::shared_ptr<arrow::Buffer> bytes =
      FIRN_TRY(FromArrow(arrow::AllocateBuffer(ends_[index] - start)));
  FIRN_TRY(file_->file().ReadAt(
      start, {bytes->mutable_data_as<char>(), static_cast<size_t>(bytes->size())}));
  arrow::io::BufferReader in(bytes);
  const arrow::ipc::DictionaryMemo none;
  return FromArrow(
      arrow::ipc::ReadRecordBatch(schema_, &none, arrow::ipc::IpcReadOptions::Defaults(), &in));
}

Status BatchSpool::Replay(const BatchSink& sink) const {
  for (size_t i = 0; i < size(); ++i) FIRN_TRY(sink(FIRN_TRY(Read(i))));
  return {};
}

}  // namespace firn::table
