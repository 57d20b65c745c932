// Thrift's compact form, as far as Parquet's page headers and footers need it. Parquet's own reader
// makes an object of every field, which costs more than a small file's pages do.
#pragma once

#include <optional>

#include "iceberg/avro.h"

namespace firn::table {

class ThriftReader {
 public:
  explicit ThriftReader(std::string_view bytes) : in_(bytes) {}

  bool ok() const { return in_.ok(); }
  std::string_view rest() const { return in_.rest(); }

  // Calls `read` with the id of each field of a struct. A field that it does not read is skipped.
  template <class Read>
  void Struct(Read read) {
    if (!Enters(kStruct)) return;
    int64_t id = 0;
    for (int tag = Byte(); tag != 0; tag = Byte()) {
      id = tag >> 4 == 0 ? in_.Long() : (id & INT16_MAX) + (tag >> 4);
      type_ = tag & 15;
      read(id);
      Skip();
    }
    --depth_;
  }

  // Calls `read` for each item of a list. An item that it does not read is skipped.
  template <class Read>
  void List(Read read) {
    if (!Enters(kList)) return;
    const int tag = Byte();
    const int item = (tag & 15) <= kFalse ? kByte : tag & 15;
    for (int64_t left = tag >> 4 == 15 ? Unsigned() : tag >> 4; left > 0 && ok(); --left) {
      type_ = item;
      read();
      Skip();
    }
    --depth_;
  }

  // Numbers are written as in Avro.
  int64_t Number() {
    if (type_ < kShort || type_ > kLong) Fail();
    type_ = kNone;
    return in_.Long();
  }
  bool Flag() { return Takes(kTrue); }
  // Passes over the value, and returns its bytes.
  std::string_view Raw() {
    const std::string_view before = rest();
    Skip();
    return before.substr(0, before.size() - rest().size());
  }

 private:
  // clang-format off
  static constexpr int kNone = -1, kTrue = 1, kFalse = 2, kByte = 3, kShort = 4, kInt = 5,
                       kLong = 6, kDouble = 7, kBinary = 8, kList = 9, kStruct = 12;
  // clang-format on
  static constexpr int kMostDepth = 32;

  bool Takes(int type) { return std::exchange(type_, kNone) == type; }
  void Fail() { in_.Fail("it is not Thrift of a usual form"); }
  bool Enters(int type) {
    if (Takes(type) && ++depth_ <= kMostDepth) return true;
    Fail();
    return false;
  }
  // 0 after a failure, which ends every struct.
  int Byte() {
    const std::string_view byte = in_.Fixed(1);
    return ok() ? static_cast<uint8_t>(byte[0]) : 0;
  }
  int64_t Unsigned() {
    const int64_t number = in_.Long();
    return (number << 1) ^ (number >> 63);
  }
  [[gnu::always_inline]] void Skip() {
    switch (type_) {
        // clang-format off
      case kNone: case kTrue: case kFalse: break;
      case kShort: case kInt: case kLong: in_.Long(); break;
      case kBinary: in_.Fixed(Unsigned()); break;
      default: SkipOther();
        // clang-format on
    }
    type_ = kNone;
  }
  void SkipOther();

  iceberg::avro::Decoder in_;
  int type_ = kStruct;  // Of the value that comes next, until it is read.
  int depth_ = 0;
};

struct PageHeader {
  int32_t type = -1;
  int32_t unpacked = 0;
  int32_t packed = 0;
  std::optional<uint32_t> crc;
  int32_t entries = 0;
  int32_t encoding = 0;
  // Of a data page of version 1.
  int32_t definition_encoding = 0;
  int32_t repetition_encoding = 0;
  // Of version 2, whose levels are not compressed.
  int32_t nulls = 0;
  int32_t rows = 0;
  int32_t definition_bytes = 0;
  int32_t repetition_bytes = 0;
  bool is_packed = true;

  // Removes a header from the start of `bytes`. None of its numbers is negative.
  static std::optional<PageHeader> Take(std::string_view& bytes);
  // Of a dictionary page, or a data page of version 1. It must have a checksum.
  std::string Encode() const;

  bool HasIndices() const;
};

bool UsesDictionary(int64_t encoding);
uint32_t PageChecksum(std::string_view packed);

}  // namespace firn::table
