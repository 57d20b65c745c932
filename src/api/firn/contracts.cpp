#include "api/firn/handlers.h"
#include "api/firn/views.h"
#include "api/firn/work.h"
#include "base/units.h"
#include "base/yaml.h"
#include "contracts/quality.h"
#include "table/marks.h"

namespace firn::api::own {
namespace {

using contracts::StoredContract;

Result<std::optional<StoredContract>> Stored(const Call& call) {
  return contracts::ContractOf(call.database(), FIRN_TRY(call.record).id);
}

Result<StoredContract> Required(const Call& call) {
  std::optional<StoredContract> contract = FIRN_TRY(Stored(call));
  if (!contract)
    return NotFound("{} has no contract; `firn contract set` gives it one", call.name.ToString());
  return *std::move(contract);
}

JsonObject VerdictJson(const contracts::Verdict& verdict) {
  return {{"status", NameOf(verdict.state)},
          {"failures", ToJsonArray(verdict.findings.breaches,
                                   [](const auto& each) {
                                     return JsonObject{{"check", each.check}, {"why", each.why}};
                                   })},
          {"checked_at", FormatIsoTime(verdict.at_ms)}};
}

// What the table's schema would be.
Result<iceberg::Schema> Proposed(const Json& options, const iceberg::TableMetadata& table) {
  if (Find(options, "schema") != nullptr) {
    if (options.get_object().size() > 1) return Invalid("give either a schema or the changes");
    return Get(options, "schema", iceberg::SchemaFromJson);
  }
  if (options.get_object().empty())
    return Invalid("say what would change; `firn contract diff --help` lists the options");
  const auto updates = FIRN_TRY(iceberg::UpdatesToAlter(table, FIRN_TRY(AlterationOf(options))));
  return FIRN_TRY(iceberg::ApplyUpdates(table, updates, table.last_updated_ms)).CurrentSchema();
}

// As YAML gives for `key:`. They mean the same as none, and replies have none.
void DropNullFields(Json& json) {
  if (JsonArray* items = json.if_array()) std::ranges::for_each(*items, DropNullFields);
  JsonObject* fields = json.if_object();
  if (fields == nullptr) return;
  for (auto* each = fields->begin(); each != fields->end();) {
    DropNullFields(each->value());
    each = each->value().is_null() ? fields->stable_erase(each) : each + 1;
  }
}

}  // namespace

Result<Json> QualityJson(const Call& call, const catalog::TableRecord& table) {
  const auto contract = FIRN_TRY(contracts::ContractOf(call.database(), table.id));
  if (!contract) return Json();
  const catalog::TablePtr now = FIRN_TRY(call.catalog().tables.LoadById(table.id));
  const contracts::QualityState state =
      FIRN_TRY(contracts::QualityState::Of(call.database(), table.id));
  const contracts::Verdicts verdicts =
      FIRN_TRY(contracts::VerdictsOf(call.database(), table.id, contract->revision));
  const iceberg::Snapshot* head = now->metadata.Head();
  const iceberg::Snapshot* trusted = now->metadata.Head(table::kTrustedRef);
  JsonObject json{{"status", head == nullptr ? "empty" : "pending"},
                  {"failures", JsonArray()},
                  {"checked_at", nullptr}};
  if (head != nullptr && verdicts.contains(head->id)) json = VerdictJson(verdicts.at(head->id));
  json.insert({{"snapshot_id", IdOrNull(head)},
               {"trusted_snapshot_id", IdOrNull(trusted)},
               {"owner", TextOrNull(contract->terms.owner)},
               {"stale", state.is_stale},
               {"written_at", DueJson(state.written_ms == 0 ? kNever : state.written_ms)},
               {"error", TextOrNull(state.error)},
               {"webhook_error", TextOrNull(state.webhook_error)}});
  return json;
}

Status AddVerdicts(const Call& call, JsonArray& snapshots) {
  contracts::Verdicts verdicts;
  if (const auto contract = FIRN_TRY(Stored(call)))
    verdicts =
        FIRN_TRY(contracts::VerdictsOf(call.database(), call.record->id, contract->revision));
  for (Json& snapshot : snapshots) {
    const auto found = verdicts.find(snapshot.at("id").as_int64());
    snapshot.as_object()["quality"] = found == verdicts.end() ? Json() : VerdictJson(found->second);
  }
  return {};
}

Reply ShowContract(const Call& call) {
  StoredContract contract = FIRN_TRY(Required(call));
  const std::string webhook = call.services.quality.WebhookOf(contract);
  if (!webhook.empty() && FIRN_TRY(call.May("firn:SetContract", *call.record)))
    contract.document.as_object()["webhook"] = webhook;
  JsonObject json = TableJson(call.warehouse(), *call.record);
  json.insert({{"contract", contract.document},
               {"set_by", contract.set_by.name},
               {"set_at", FormatIsoTime(contract.set_ms)}});
  json["quality"] = FIRN_TRY(QualityJson(call, *call.record));
  return http::JsonResponse(json);
}

Reply SetContract(const Call& call) {
  const std::optional<StoredContract> before = FIRN_TRY(Stored(call));
  if (call.body.size() > 4 * contracts::kMaxContractBytes)
    return TooLarge("a contract may have {}", FormatSize(contracts::kMaxContractBytes));
  Json document =
      FIRN_TRY(ParseJson(call.body).or_else([&](const Error&) { return ParseYaml(call.body); }));
  const contracts::Contract terms = FIRN_TRY(contracts::Contract::Parse(document));
  DropNullFields(document);
  // A table's admin may keep the one that is there.
  if (!terms.webhook.empty() &&
      (!before || call.services.quality.WebhookOf(*before) != terms.webhook))
    FIRN_TRY(Within("a new webhook takes `admin --all`", call.authorizer.Permit("firn:CallOut")));
  for (const contracts::QualityCheck& check : terms.checks) {
    if (check.kind != contracts::QualityCheck::Kind::kReference) continue;
    const auto target =
        call.authorizer.Find("firn:Inspect", {{call.space().bucket, check.space}, check.table});
    if (!Is(target, ErrorKind::kNotFound)) FIRN_TRY(target);
  }
  FIRN_TRY(call.services.quality.Set(*call.record, document, call.principal(),
                                     [&] { return CheckWanted(call); }));
  call.authorizer.Note("checks", terms.checks.size());
  return ShowContract(call);
}

Reply RemoveContract(const Call& call) {
  FIRN_TRY(Required(call));
  call.authorizer.Note("removed", true);
  FIRN_TRY(call.services.quality.Remove(*call.record, call.authorizer.actor()));
  return http::JsonResponse(TableJson(call.warehouse(), *call.record));
}

Reply CheckContract(const Call& call) {
  FIRN_TRY(Required(call));
  FIRN_TRY(call.services.quality.CheckNow(call.record->id, [&] { return CheckWanted(call); }));
  return ShowContract(call);
}

Reply DiffContract(const Call& call) {
  const Json options = FIRN_TRY(OptionsOf(
      call, {"schema", "add_columns", "drop_columns", "rename_columns", "widen_columns"}));
  const catalog::TablePtr table = FIRN_TRY(call.LoadTable());
  const std::optional<StoredContract> contract = FIRN_TRY(Stored(call));
  const iceberg::Schema& before = table->metadata.CurrentSchema();
  const iceberg::Schema after = FIRN_TRY(Proposed(options, table->metadata));
  const std::string refusal = contract ? contracts::WhyRefused(contract->terms, before, after) : "";
  JsonObject json = TableJson(call.warehouse(), *call.record);
  json["changes"] =
      ToJsonArray(iceberg::DiffSchemas(before, after), [&](const iceberg::SchemaChange& change) {
        JsonObject each = ToJson(change);
        each["allowed"] = !contract || change.impact <= contract->terms.allowed;
        return each;
      });
  json.insert({{"has_contract", contract.has_value()}, {"refused", TextOrNull(refusal)}});
  return http::JsonResponse(json);
}

}  // namespace firn::api::own
