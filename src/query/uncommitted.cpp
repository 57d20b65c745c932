#include "query/uncommitted.h"

#include "base/text.h"
#include "query/messages.h"

namespace firn::query {
namespace {

// The files go as manifests, of which there is one for each partition spec.
Result<JsonObject> ChangesJson(const iceberg::TableMetadata& table, const RowChanges& changes) {
  std::map<int32_t, std::vector<iceberg::ManifestEntry>> by_spec;
  for (const iceberg::DataFile& file : changes.added)
    by_spec[file.spec_id].push_back({.snapshot_id = 0, .file = file});
  JsonObject added;
  for (const auto& [id, entries] : by_spec) {
    added[std::to_string(id)] = Base64(FIRN_TRY(
        iceberg::EncodeManifest(entries, table.CurrentSchema(), FIRN_TRY(table.BindSpec(id)), 2)));
  }
  JsonObject removed;
  for (const auto& [uri, rows] : changes.removed) removed[uri] = Base64(rows->ToDeletionVector());
  return JsonObject{{"replaces_all", changes.replaces_all},
                    {"has_held_rows", changes.has_held_rows},
                    {"added", std::move(added)},
                    {"removed", std::move(removed)}};
}

Result<RowChanges> ChangesFromJson(const iceberg::TableMetadata& table, const Json& json) {
  RowChanges changes{.replaces_all = json.at("replaces_all").as_bool(),
                     .has_held_rows = json.at("has_held_rows").as_bool()};
  for (const auto& [id, bytes] : json.at("added").as_object()) {
    const iceberg::ManifestFile manifest{.spec_id = static_cast<int32_t>(*ParseInt(id))};
    for (iceberg::ManifestEntry& entry : FIRN_TRY(iceberg::DecodeManifest(
             *FromBase64(bytes.as_string()), manifest, *table.FindSpec(manifest.spec_id))))
      changes.added.push_back(std::move(entry.file));
  }
  for (const auto& [uri, bytes] : json.at("removed").as_object()) {
    changes.removed[uri] = std::make_shared<iceberg::Positions>(
        FIRN_TRY(iceberg::Positions::FromDeletionVector(*FromBase64(bytes.as_string()))));
  }
  return changes;
}

}  // namespace

Result<JsonObject> ToJson(const Uncommitted& work) {
  JsonArray tables;
  for (const auto& [id, open] : work.tables) {
    JsonObject json{{"record", Pack(open.record)},
                    {"name", Pack(open.name)},
                    {"is_dropped", open.is_dropped},
                    {"new_column_tags", Pack(open.new_column_tags)}};
    if (open.view) json["view"] = iceberg::ToJsonText(*open.view);
    if (open.table) json["table"] = open.table->json;
    JsonObject& branches = json["branches"].emplace_object();
    for (const auto& [name, changes] : open.branches)
      branches[name] = FIRN_TRY(ChangesJson(open.table->metadata, changes));
    tables.emplace_back(std::move(json));
  }
  return JsonObject{{"tables", std::move(tables)},
                    {"made_spaces", Pack(work.made_spaces)},
                    {"dropped_spaces", Pack(work.dropped_spaces)}};
}

Result<Uncommitted> UncommittedFromJson(const Json& json, const table::Warehouse& warehouse) {
  Uncommitted work;
  Unpack(json.at("made_spaces"), work.made_spaces);
  Unpack(json.at("dropped_spaces"), work.dropped_spaces);
  for (const Json& each : json.at("tables").as_array()) {
    OpenTable open{.is_dropped = each.at("is_dropped").as_bool()};
    Unpack(each.at("record"), open.record);
    Unpack(each.at("name"), open.name);
    Unpack(each.at("new_column_tags"), open.new_column_tags);
    if (const Json* view = Find(each, "view")) {
      open.view = std::make_shared<iceberg::ViewMetadata>(
          FIRN_TRY(iceberg::ParseViewMetadata(view->as_string())));
    }
    if (const Json* text = Find(each, "table")) {
      open.table = std::make_shared<catalog::TableVersion>(
          table::TableFiles(warehouse, open.record.id), open.record.version, "",
          FIRN_TRY(iceberg::ParseTableMetadata(text->as_string())));
    }
    for (const auto& [name, changes] : each.at("branches").as_object())
      open.branches[name] = FIRN_TRY(ChangesFromJson(open.table->metadata, changes));
    work.tables[each.at("record").at("id").as_string().c_str()] = std::move(open);
  }
  return work;
}

}  // namespace firn::query
