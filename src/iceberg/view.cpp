#include "iceberg/view.h"

#include <set>

#include "base/ids.h"
#include "base/text.h"

namespace firn::iceberg {
namespace {

constexpr std::string_view kHistoryKey = "version.history.num-entries";
constexpr std::string_view kDropDialectKey = "replace.drop-dialect.allowed";

std::multiset<std::string> DialectsOf(const ViewVersion& version) {
  std::multiset<std::string> dialects;
  for (const Json& each : version.representations) {
    if (const auto dialect = Get<std::string>(each, "dialect")) dialects.insert(Lower(*dialect));
  }
  return dialects;
}

bool IsSameDefinition(const ViewVersion& a, const ViewVersion& b) {
  return std::tie(a.schema_id, a.summary, a.representations, a.default_catalog,
                  a.default_namespace) == std::tie(b.schema_id, b.summary, b.representations,
                                                   b.default_catalog, b.default_namespace);
}

// Applies one commit's updates in turn. Clients match the start of Java's messages.
class ViewBuilder {
 public:
  ViewBuilder(const ViewMetadata& base, int64_t now_ms)
      : base_(base), view_(base), now_ms_(now_ms) {}

  Status operator()(const AssignUuid& update) {
    const std::string uuid = FormatUuid(FIRN_TRY(ParseUuid(update.uuid)));
    if (!base_.versions.empty() && uuid != view_.uuid) return Invalid("Cannot reassign uuid");
    view_.uuid = uuid;
    return {};
  }

  Status operator()(const UpgradeFormatVersion& update) const {
    if (update.version == 1) return {};
    return Invalid("Unsupported format version: {}; views have only version 1", update.version);
  }

  Status operator()(const AddSchema& update) {
    FIRN_TRY(ValidateSchema(update.schema, kMaxFormatVersion));
    Schema schema = update.schema;
    schema.id = 0;
    for (const Schema& other : view_.schemas) {
      if (other.fields == schema.fields) {
        last_schema_id_ = other.id;
        return {};
      }
      schema.id = std::max(schema.id, other.id + 1);
    }
    last_schema_id_ = view_.schemas.emplace_back(std::move(schema)).id;
    return {};
  }

  Status operator()(const SetLocation& update) {
    view_.location = WithoutLastSlash(update.location);
    return {};
  }

  Status operator()(const SetProperties& update) {
    for (const auto& [key, value] : update.updates) view_.properties[key] = value;
    return {};
  }

  Status operator()(const RemoveProperties& update) {
    for (const std::string& key : update.keys) view_.properties.erase(key);
    return {};
  }

  Status operator()(const AddViewVersion& update) {
    ViewVersion version = update.version;
    if (version.schema_id == -1) version.schema_id = last_schema_id_;
    if (!std::ranges::contains(view_.schemas, version.schema_id, &Schema::id)) {
      return Invalid("Cannot add version with unknown schema: {}", version.schema_id);
    }
    const std::multiset<std::string> dialects = DialectsOf(version);
    if (const auto twice = std::ranges::adjacent_find(dialects); twice != dialects.end()) {
      return Coded(
          "IllegalArgument",
          Invalid("Invalid view version: Cannot add multiple queries for dialect {}", *twice));
    }
    version.id = 1;
    for (const ViewVersion& other : view_.versions) {
      if (IsSameDefinition(other, version)) {
        last_version_id_ = other.id;
        return {};
      }
      version.id = std::max(version.id, other.id + 1);
    }
    last_version_id_ = view_.versions.emplace_back(std::move(version)).id;
    return {};
  }

  Status operator()(const SetCurrentViewVersion& update) {
    view_.current_version_id = update.id == -1 ? last_version_id_ : update.id;
    if (view_.FindVersion(view_.current_version_id) != nullptr) return {};
    return Invalid("Cannot set current version to unknown version: {}", update.id);
  }

  Result<ViewMetadata> Finish() && {
    const ViewVersion* current = view_.FindVersion(view_.current_version_id);
    if (current == nullptr) return Invalid("Invalid view: no versions were added");
    if (current->id != base_.current_version_id) {
      FIRN_TRY(CheckDialects(*current));
      const bool added = base_.FindVersion(current->id) == nullptr;
      view_.log.push_back({added ? current->timestamp_ms : now_ms_, current->id});
    }
    FIRN_TRY(ForgetOldVersions());
    return std::move(view_);
  }

 private:
  std::string Property(std::string_view key, const char* fallback) const {
    const auto found = view_.properties.find(key);
    return found == view_.properties.end() ? fallback : found->second;
  }

  Status CheckDialects(const ViewVersion& current) const {
    const ViewVersion* before = base_.FindVersion(base_.current_version_id);
    if (before == nullptr || Lower(Property(kDropDialectKey, "false")) == "true" ||
        std::ranges::includes(DialectsOf(current), DialectsOf(*before))) {
      return {};
    }
    return Invalid(
        "Cannot replace view due to loss of view dialects ({}=false): it has {} and would have {}",
        kDropDialectKey, DialectsOf(*before), DialectsOf(current));
  }

  // The current version stays, and so do those that this commit adds.
  Status ForgetOldVersions() {
    const int64_t keep = ParseInt(Property(kHistoryKey, "10")).value_or(0);
    if (keep < 1) return Invalid("{} must be positive", kHistoryKey);
    int64_t excess = std::ssize(view_.versions) - keep;
    std::erase_if(view_.versions, [&](const ViewVersion& version) {
      return version.id != view_.current_version_id && base_.FindVersion(version.id) != nullptr &&
             excess-- > 0;
    });
    const auto is_gone = [&](const ViewLogEntry& entry) {
      return view_.FindVersion(entry.version_id) == nullptr;
    };
    auto& log = view_.log;
    log.erase(log.begin(), std::ranges::find_if(log.rbegin(), log.rend(), is_gone).base());
    return {};
  }

  const ViewMetadata& base_;
  ViewMetadata view_;
  const int64_t now_ms_;
  int32_t last_schema_id_ = -1;
  int32_t last_version_id_ = -1;
};

}  // namespace

const ViewVersion* ViewMetadata::FindVersion(int32_t id) const {
  const auto found = std::ranges::find(versions, id, &ViewVersion::id);
  return found == versions.end() ? nullptr : &*found;
}

Result<ViewMetadata> ApplyViewUpdates(const ViewMetadata& base, std::span<const ViewUpdate> updates,
                                      int64_t now_ms) {
  ViewBuilder builder(base, now_ms);
  for (const ViewUpdate& update : updates) FIRN_TRY(std::visit(builder, update));
  return std::move(builder).Finish();
}

}  // namespace firn::iceberg
