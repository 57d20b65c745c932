// A table's owner, description, column docs and tags: setting them, reviewing columns, and
// searching.

#include <utf8proc.h>

#include "api/firn/handlers.h"
#include "api/firn/views.h"
#include "api/firn/work.h"
#include "authz/column_review.h"
#include "iceberg/alter.h"

namespace firn::api::own {
namespace {

constexpr size_t kMaxHits = 200;
constexpr size_t kMaxSearchBytes = 1024;

Result<std::vector<std::string>> Texts(const Json& options, std::string_view key) {
  return GetOptionalList(options, key, As<std::string>);
}

// A column's name, `separator`, and the rest. The name may hold the separator too.
Result<std::pair<int32_t, std::string>> CutColumn(const iceberg::Schema& schema,
                                                  std::string_view text, char separator) {
  const size_t first = text.find(separator);
  if (first == std::string_view::npos) {
    return Invalid("write '{}' as {}", text, separator == ':' ? "COLUMN:KEY=VALUE" : "COLUMN=TEXT");
  }
  size_t at = first;
  while (at != std::string_view::npos && !authz::FindTopColumn(schema, text.substr(0, at)))
    at = text.find(separator, at + 1);
  if (at == std::string_view::npos) at = first;
  const int32_t id = FIRN_TRY(authz::FindTopColumn(schema, text.substr(0, at)))->id;
  return std::pair(id, std::string(text.substr(at + 1)));
}

Result<Properties> ParseTag(std::string_view text) {
  const auto [key, value] = Cut(text, '=');
  Properties tag{{std::string(key), std::string(value)}};
  FIRN_TRY(catalog::CheckTags(tag));
  return tag;
}

// Old files hold dropped columns, so those can be tagged and reviewed too.
iceberg::Schema WithDropped(iceberg::Schema schema, const access::ColumnRules& rules) {
  for (const auto& [id, name] : rules.dropped) {
    if (schema.Find(id) == nullptr && !authz::FindTopColumn(schema, name))
      schema.fields.push_back({id, name});
  }
  return schema;
}

// With the dropped columns of the same names.
Status MarkNamesReviewed(const Call& call, const iceberg::Schema& schema,
                         const access::ColumnRules& rules, std::span<const std::string> names) {
  const iceberg::Schema ever = WithDropped(schema, rules);
  std::vector<int32_t> ids;
  for (const std::string& name : names) {
    const iceberg::Field* column = FIRN_TRY(authz::FindTopColumn(ever, name));
    ids.append_range(rules.IdsOf(column->id, column->name));
  }
  return authz::MarkReviewed(call.database(), call.record->id, schema, ids);
}

// An admin who tags a column has reviewed it.
Status MarkTaggedReviewed(const Call& call, const Json& options, const iceberg::Schema& schema,
                          const access::Resource& table) {
  if (!call.view().Allows(access::kToReview, table)) return {};
  const iceberg::Schema ever = WithDropped(schema, table.rules.columns);
  std::vector<std::string> names;
  for (const std::string& text : FIRN_TRY(Texts(options, "column_tags")))
    names.push_back(ever.Find(FIRN_TRY(CutColumn(ever, text, ':')).first)->name);
  return names.empty() ? Status() : MarkNamesReviewed(call, schema, table.rules.columns, names);
}

Result<std::pair<catalog::PropertyChange, catalog::PropertyChange>> TagChanges(
    const Json& options, const iceberg::Schema& schema, const access::ColumnRules& rules) {
  catalog::PropertyChange own{.unset = FIRN_TRY(Texts(options, "untag"))};
  catalog::PropertyChange columns;
  const iceberg::Schema ever = WithDropped(schema, rules);
  for (const std::string& text : FIRN_TRY(Texts(options, "tags"))) {
    for (const auto& [key, value] : FIRN_TRY(ParseTag(text))) own.set[key] = value;
  }
  for (const std::string& text : FIRN_TRY(Texts(options, "column_tags"))) {
    const auto [id, tag] = FIRN_TRY(CutColumn(ever, text, ':'));
    for (const auto& [key, value] : FIRN_TRY(ParseTag(tag)))
      columns.set[authz::ColumnTagKey(id, key)] = value;
  }
  for (const std::string& text : FIRN_TRY(Texts(options, "column_untag"))) {
    const auto [id, key] = FIRN_TRY(CutColumn(ever, text, ':'));
    for (const int32_t each : rules.IdsOf(id, ever.Find(id)->name))
      columns.unset.push_back(authz::ColumnTagKey(each, key));
  }
  return std::pair(std::move(own), std::move(columns));
}

// Empty text removes each.
Result<std::vector<iceberg::Update>> UpdatesFor(const Json& options,
                                                const iceberg::TableMetadata& table) {
  iceberg::Schema schema = table.CurrentSchema();
  for (const std::string& text : FIRN_TRY(Texts(options, "column_docs"))) {
    const auto [id, doc] = FIRN_TRY(CutColumn(schema, text, '='));
    std::ranges::find(schema.fields, id, &iceberg::Field::id)->doc =
        doc.empty() ? std::nullopt : std::optional(doc);
  }
  std::vector<iceberg::Update> updates = FIRN_TRY(iceberg::UpdatesToSetSchema(table, schema));
  for (const auto& [option, property] : {std::pair("owner", catalog::kOwnerProperty),
                                         {"description", catalog::kDescriptionProperty}}) {
    const auto text = FIRN_TRY(GetOptional<std::string>(options, option));
    if (text == "") {
      updates.emplace_back(iceberg::RemoveProperties{{property}});
    } else if (text) {
      updates.emplace_back(iceberg::SetProperties{{{property, *text}}});
    }
  }
  return updates;
}

std::string Folded(const std::string& text) {
  if (std::ranges::none_of(text, [](char c) { return (c & 0x80) != 0; })) return Lower(text);
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> folded(
      utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(text.c_str())), free);
  return folded ? reinterpret_cast<const char*>(folded.get()) : Lower(text);
}

std::string Spelled(const Properties& tags) {
  std::string text;
  for (const auto& [key, value] : tags) text += fmt::format(" {}={}", key, value);
  return text;
}

class Searcher {
 public:
  Searcher(const Call& call, const SearchTerms& terms) : call_(call), terms_(terms) {
    const std::string folded = Folded(terms.words);
    for (const std::string_view word : Split(folded, ' ')) {
      if (!word.empty()) words_.emplace_back(word);
    }
  }

  // Nothing unless the caller may read it, and what they may see of it matches.
  Result<std::optional<JsonObject>> Match(const catalog::TableRecord& record) const {
    authz::VisibleCatalog& view = call_.view();
    const access::Resource resource = FIRN_TRY(view.Resolve(record));
    const access::Decision reads =
        access::Authorize(view.rights(), access::Actions("firn:ReadRows").first(), resource);
    if (!reads.allowed()) return std::nullopt;
    const catalog::Facts facts =
        catalog::ReadFacts(call_.context(), call_.catalog().tables, record).value_or({});
    const access::Rules& rules = resource.rules;
    std::string text = Folded(fmt::format("{} {} {}{}", record.name.ToString(), facts.owner,
                                          facts.description, Spelled(rules.tags)));
    bool has_tag = terms_.tag.empty() || access::HasTag(rules.tags, terms_.tag);
    JsonArray columns;
    for (const catalog::Facts::Column& column : facts.columns) {
      const Properties tags = rules.columns.TagsOf(column.id, column.name);
      if (!authz::ShowsColumn(reads.limits, tags, column.id)) continue;
      const std::string own =
          Folded(fmt::format(" {} {}{}", column.name, column.doc, Spelled(tags)));
      const bool is_tagged = access::HasTag(tags, terms_.tag);
      if (!is_tagged &&
          std::ranges::none_of(words_, [&](const auto& w) { return own.contains(w); }))
        continue;
      has_tag = has_tag || is_tagged;
      text += own;
      columns.emplace_back(
          JsonObject{{"name", column.name}, {"doc", column.doc}, {"tags", ToJson(tags)}});
    }
    if (!has_tag || (!terms_.owner.empty() && Folded(facts.owner) != Folded(terms_.owner)) ||
        !std::ranges::all_of(words_, [&](const auto& word) { return text.contains(word); }))
      return std::nullopt;
    JsonObject json = TableJson(call_.warehouse(), record);
    AddFacts(facts, rules.tags, json);
    json["columns"] = std::move(columns);
    return json;
  }

 private:
  const Call& call_;
  const SearchTerms& terms_;
  std::vector<std::string> words_;
};

}  // namespace

// Tags decide who may read, so they are an admin's to set.
Reply Annotate(const Call& call) {
  const Json options = FIRN_TRY(OptionsOf(call, {"owner", "description", "column_docs", "tags",
                                                 "untag", "column_tags", "column_untag"}));
  if (options.get_object().empty())
    return Invalid("say what to set; `firn table annotate --help` lists the options");
  const catalog::TableRecord record = FIRN_TRY(call.FindTable());
  catalog::TablePtr table = FIRN_TRY(call.LoadTable());
  const access::Resource resource = FIRN_TRY(call.view().Resolve(record));
  const auto [tags, column_tags] =
      FIRN_TRY(TagChanges(options, table->metadata.CurrentSchema(), resource.rules.columns));
  const bool sets = !tags.set.empty() || !column_tags.set.empty();
  const bool unsets = !tags.unset.empty() || !column_tags.unset.empty();
  const bool commits = !FIRN_TRY(UpdatesFor(options, table->metadata)).empty();
  if (sets) FIRN_TRY(call.authorizer.Permit("TagResource", record, TagConditions(tags.set, {})));
  if (unsets)
    FIRN_TRY(call.authorizer.Permit("UntagResource", record, TagConditions({}, tags.unset)));
  if (commits) FIRN_TRY(call.authorizer.Permit(access::kToWrite, record));
  if (sets || unsets) {
    FIRN_TRY(call.catalog().attributes.ChangeTags(record.id, tags, column_tags));
    FIRN_TRY(MarkTaggedReviewed(call, options, table->metadata.CurrentSchema(), resource));
    for (const char* key : {"tags", "untag", "column_tags", "column_untag"}) {
      if (const Json* given = Find(options, key)) call.authorizer.Note(key, *given);
    }
    call.authorizer.Finish(nullptr);
  }
  if (commits) {
    const auto build = [&](const table::Manifests& now) {
      return UpdatesFor(options, now.metadata());
    };
    table = FIRN_TRY(call.catalog().committer.Commit(
        record.id, {.build = build, .author = call.authorizer.AsAuthor()}));
  }
  return http::JsonResponse(FIRN_TRY(DescriptionJson(call, record, *table)));
}

Reply ReviewColumns(const Call& call) {
  const Json options = FIRN_TRY(OptionsOf(call, {"columns", "all"}));
  std::vector<std::string> names = FIRN_TRY(Texts(options, "columns"));
  const bool all = FIRN_TRY(GetOr(options, "all", false));
  if (all != names.empty()) return Invalid("name the columns that you have reviewed, or else all");
  const catalog::TableRecord record = FIRN_TRY(call.FindTable());
  const catalog::TablePtr table = FIRN_TRY(call.LoadTable());
  const access::Resource resource = FIRN_TRY(call.view().Resolve(record));
  if (all) names = FIRN_TRY(authz::ColumnsToReview(call.catalog().tables, record));
  FIRN_TRY(MarkNamesReviewed(call, table->metadata.CurrentSchema(), resource.rules.columns, names));
  call.authorizer.Note("columns", ToJsonArray(names));
  JsonObject json = FIRN_TRY(DescriptionJson(call, record, *table));
  json["reviewed_columns"] = ToJsonArray(names);
  return http::JsonResponse(json);
}

Result<JsonObject> SearchTables(const Call& call, const std::string& bucket,
                                const SearchTerms& terms) {
  if (terms.words.size() > kMaxSearchBytes)
    return TooLarge("a search may have {} bytes", kMaxSearchBytes);
  const Searcher searcher(call, terms);
  JsonArray hits;
  for (const catalog::TableRecord& record : FIRN_TRY(call.catalog().tables.ListBucket(bucket))) {
    if (auto hit = FIRN_TRY(searcher.Match(record))) hits.emplace_back(*std::move(hit));
    if (hits.size() > kMaxHits) break;
  }
  const bool truncated = hits.size() > kMaxHits;
  if (truncated) hits.pop_back();
  return JsonObject{{"tables", std::move(hits)}, {"truncated", truncated}};
}

Reply Search(const Call& call) {
  const auto term = [&](std::string_view name) {
    return std::string(call.request.query.Get(name));
  };
  return http::JsonResponse(
      FIRN_TRY(SearchTables(call, call.space().bucket, {term("q"), term("tag"), term("owner")})));
}

}  // namespace firn::api::own
