#include "table/pages/thrift.h"

#include <isa-l/crc.h>

#include <parquet/types.h>

#include "table/pages/page_encoding.h"

namespace firn::table {

void ThriftReader::SkipOther() {
  switch (type_) {
      // clang-format off
    case kByte: in_.Fixed(1); break;
    case kDouble: in_.Fixed(8); break;
    case kList: List([] {}); break;
    case kStruct: Struct([](int64_t) {}); break;
    default: Fail();
      // clang-format on
  }
}

std::optional<PageHeader> PageHeader::Take(std::string_view& bytes) {
  ThriftReader in(bytes);
  PageHeader header;
  bool in_range = true;
  // Fields 1, 2 and so on go to these.
  const auto read = [&](int64_t id, std::initializer_list<int32_t*> fields) {
    if (id < 1 || id > std::ssize(fields)) return;
    const int64_t number = in.Number();
    in_range = in_range && number >= 0 && number <= INT32_MAX;
    *fields.begin()[id - 1] = static_cast<int32_t>(number);
  };
  const auto first_version = [&](int64_t id) {
    read(id, {&header.entries, &header.encoding, &header.definition_encoding,
              &header.repetition_encoding});
  };
  const auto second_version = [&](int64_t id) {
    read(id, {&header.entries, &header.nulls, &header.rows, &header.encoding,
              &header.definition_bytes, &header.repetition_bytes});
    if (id == 7) header.is_packed = in.Flag();
  };
  int64_t described = -1;
  in.Struct([&](int64_t id) {
    read(id, {&header.type, &header.unpacked, &header.packed});
    if (id == 4) header.crc = static_cast<uint32_t>(in.Number());
    if (id == 5) in.Struct(first_version);
    if (id == 7) in.Struct([&](int64_t part) { read(part, {&header.entries, &header.encoding}); });
    if (id == 8) in.Struct(second_version);
    // Each type of page has a field of its own, in the order of the types.
    if (id >= 5 && id <= 8) described = described < 0 ? id - 5 : INT64_MAX;
  });
  if (!in.ok() || !in_range || described < 0 || described != header.type) return std::nullopt;
  bytes = in.rest();
  return header;
}

std::string PageHeader::Encode() const {
  RawVector<char> out;
  // Each is an integer whose id follows that of the field before.
  const auto put = [&](std::initializer_list<int32_t> numbers) {
    for (const int32_t number : numbers) {
      out.push_back('\x15');
      PutVarint(static_cast<uint32_t>(number) << 1U ^ static_cast<uint32_t>(number >> 31), out);
    }
  };
  const bool is_dictionary = type == parquet::PageType::DICTIONARY_PAGE;
  put({type, unpacked, packed, static_cast<int32_t>(*crc)});
  out.push_back(is_dictionary ? '\x3c' : '\x1c');  // The struct with id 7, or with id 5.
  put({entries, encoding});
  if (!is_dictionary) put({definition_encoding, repetition_encoding});
  out.resize(out.size() + 2);  // Both structs end.
  return {out.data(), out.size()};
}

bool PageHeader::HasIndices() const {
  return type != parquet::PageType::DICTIONARY_PAGE && UsesDictionary(encoding);
}

bool UsesDictionary(int64_t encoding) {
  return encoding == parquet::Encoding::RLE_DICTIONARY ||
         encoding == parquet::Encoding::PLAIN_DICTIONARY;
}

uint32_t PageChecksum(std::string_view packed) {
  return crc32_gzip_refl(0, reinterpret_cast<const unsigned char*>(packed.data()), packed.size());
}

}  // namespace firn::table
