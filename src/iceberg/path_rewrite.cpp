#include "iceberg/path_rewrite.h"

#include "iceberg/avro_fields.h"
#include "iceberg/puffin.h"

namespace firn::iceberg {
namespace {

using avro::Child;
using avro::Decoder;
using avro::Kind;
using avro::Node;

enum FieldId : int32_t {
  kDataFile = 2,
  kFilePath = 100,
  kFileFormat = 101,
  kFileSize = 104,
  kLowerBounds = 125,
  kUpperBounds = 128,
  kSplitOffsets = 132,
  kReferencedFile = 143,
  kManifestPath = 500,
  kManifestLength = 501,
  kDeletedPath = 2147483546,
};

std::string Moved(const PathChange& change, std::string_view uri) {
  return change.moved(uri).value_or(std::string(uri));
}

// Calls `visit` with each bound's field id, its value, and the bytes of both.
template <class Visit>
void ForEachBound(Decoder& in, const Node& array, Visit visit) {
  avro::ReadArray(in, array, [&](const Node& item) {
    const std::string_view start = in.rest();
    if (item.children.size() != 2) in.Fail("a bound is not a key and a value");
    if (!in.ok()) return;
    const int64_t key = avro::ReadLong(in, *item.children[0].node);
    const std::string value = avro::ReadBytes(in, *item.children[1].node);
    visit(key, value, start.substr(0, start.size() - in.rest().size()));
  });
}

// Copies one record, by the schema that it was written with.
class Transcoder {
 public:
  Transcoder(Decoder& in, std::string& out, const PathChange& change)
      : in_(in), out_(out), change_(change) {}

  void Record(const Node& record) {
    const Rewritten* rewritten = RewrittenIn(record);
    moves_bounds_ = rewritten == nullptr || AllBoundsMove(record);
    for (const Child& field : record.children) {
      const std::string_view start = in_.rest();
      const Node& node = in_.Resolve(*field.node);
      Keep(start);
      if (!Change(field.id, node, rewritten)) Copy(node);
    }
  }

 private:
  void Keep(std::string_view start) { out_ += start.substr(0, start.size() - in_.rest().size()); }

  void Copy(const Node& node) {
    const std::string_view start = in_.rest();
    in_.Skip(node);
    Keep(start);
  }

  // The path may stand after the size.
  const Rewritten* RewrittenIn(const Node& record) const {
    Decoder ahead = in_;
    for (const Child& field : record.children) {
      if (field.id == kFilePath || field.id == kManifestPath)
        return change_.rewritten(avro::ReadBytes(ahead, *field.node));
      ahead.Skip(*field.node);
    }
    return nullptr;
  }

  // If one bound on the paths in a delete file stays where it is, the other may no longer hold.
  bool AllBoundsMove(const Node& record) const {
    bool all = true;
    Decoder ahead = in_;
    for (const Child& field : record.children) {
      const Node& node = ahead.Resolve(*field.node);
      if ((field.id != kLowerBounds && field.id != kUpperBounds) || node.kind != Kind::kArray) {
        ahead.Skip(node);
        continue;
      }
      ForEachBound(ahead, node, [&](int64_t key, const std::string& value, std::string_view) {
        all = all && (key != kDeletedPath || change_.moved(value));
      });
    }
    return all;
  }

  // False if the value is to be copied.
  bool Change(int32_t id, const Node& node, const Rewritten* rewritten) {
    if (node.kind == Kind::kNull) return false;
    const bool is_new_format = rewritten != nullptr && !rewritten->format.empty();
    if (id == kDataFile && node.kind == Kind::kRecord) {
      Record(node);
    } else if (id == kFilePath || id == kReferencedFile || id == kManifestPath) {
      avro::PutBytes(out_, Moved(change_, avro::ReadBytes(in_, node)));
    } else if (rewritten != nullptr && (id == kFileSize || id == kManifestLength)) {
      in_.Skip(node);
      avro::PutLong(out_, rewritten->size);
    } else if (is_new_format && id == kFileFormat) {
      in_.Skip(node);
      avro::PutBytes(out_, rewritten->format);
    } else if (is_new_format && id == kSplitOffsets) {
      in_.Skip(node);
      avro::PutLong(out_, 0);
    } else if ((id == kLowerBounds || id == kUpperBounds) && node.kind == Kind::kArray) {
      Bounds(node);
    } else {
      return false;
    }
    return true;
  }

  // A bound on the paths in a delete file moves with them. One that is cut short cannot, and goes.
  void Bounds(const Node& array) {
    std::vector<std::string> items;
    ForEachBound(in_, array, [&](int64_t key, const std::string& value, std::string_view encoded) {
      if (key != kDeletedPath) {
        items.emplace_back(encoded);
      } else if (const auto moved = change_.moved(value); moved && moves_bounds_) {
        avro::PutLong(items.emplace_back(), key);
        avro::PutBytes(items.back(), *moved);
      }
    });
    avro::PutArray(out_, items, [&](const std::string& item) { out_ += item; });
  }

  Decoder& in_;
  std::string& out_;
  const PathChange& change_;
  bool moves_bounds_ = true;  // Of the file whose entry is being copied.
};

}  // namespace

Result<std::string> RewriteManifestPaths(std::string_view bytes, const PathChange& change) {
  const avro::Reader reader = FIRN_TRY(avro::Reader::Open(bytes));
  avro::Writer writer(reader.metadata().at("avro.schema"), reader.metadata());
  FIRN_TRY(reader.ForEach([&](Decoder& in) {
    Transcoder(in, writer.NextRecord(), change).Record(reader.schema());
    return Status();
  }));
  return std::move(writer).Finish();
}

Result<std::string> RewritePuffinPaths(std::string bytes, const PathChange& change) {
  PuffinFooter footer = FIRN_TRY(ReadPuffinFooter(bytes));
  // Readers go by the manifest, so a compressed footer may stay as it is.
  if (footer.json.is_null()) return bytes;
  for (Json& blob : footer.json.at("blobs").as_array()) {
    const auto properties = GetOr<Properties>(blob, "properties", {}).value_or({});
    if (const auto found = properties.find("referenced-data-file"); found != properties.end())
      blob.at("properties").at(found->first) = Moved(change, found->second);
  }
  const std::string text = Serialize(footer.json);
  return bytes.replace(footer.json_start, footer.json_size + sizeof(uint32_t),
                       text + LittleEndian(static_cast<uint32_t>(text.size())));
}

TableMetadata RewriteMetadataPaths(TableMetadata table, const PathChange& change) {
  const auto move_folder = [&](std::string& uri) {
    const bool has_slash = uri.ends_with('/');
    if (const auto moved = change.moved(has_slash ? uri : uri + '/'))
      uri = moved->substr(0, moved->size() - (has_slash ? 0 : 1));
  };
  move_folder(table.location);
  for (auto& [key, value] : table.properties) {
    if (key.starts_with("write.") && key.ends_with(".path")) move_folder(value);
  }
  for (Shared<Snapshot>& shared : table.snapshots) {
    Snapshot snapshot = *shared;
    snapshot.manifest_list = Moved(change, snapshot.manifest_list);
    shared = Shared(std::move(snapshot));
  }
  for (auto* files : {&table.statistics, &table.partition_statistics}) {
    for (StatisticsFile& file : *files) {
      file.path = Moved(change, file.path);
      file.json.as_object()["statistics-path"] = file.path;
    }
  }
  table.metadata_log.clear();
  return table;
}

}  // namespace firn::iceberg
