#include "api/firn/limit_watch.h"

#include <ranges>

#include <fmt/ranges.h>

#include "access/lifted_limits.h"

namespace firn::api::own {
namespace {

using access::Account;
using access::Grant;
using access::Rights;

struct Reader {
  std::string label;
  Rights before;
  Rights after;
};

// A table on which the readers' rights are compared.
struct Probe {
  std::string label;
  access::Resource table;
};

bool HasLimits(const Grant& grant) { return !grant.limits.empty(); }

// A group itself stands for those whose tokens claim it.
Result<std::vector<Account>> AccountsBehind(const Call& call, std::span<const Account> accounts) {
  std::vector<Account> all;
  for (const Account& account : accounts) {
    if (!account.IsGroup() || call.services.keyring.HasIssuer()) all.push_back(account);
    all.append_range(FIRN_TRY(call.catalog().directory.MembersOf(account)));
  }
  return all;
}

Result<Rights> Changed(const Call& call, Rights rights, const AccessChange& change) {
  std::erase_if(rights.grants, [&](const Grant& grant) {
    return (change.left && grant.account_id == change.left->id) ||
           std::ranges::any_of(change.removed, std::bind_front(&Grant::IsSameAs, &grant));
  });
  rights.grants.append_range(change.added);
  if (change.left)
    std::erase_if(rights.groups, [&](const Account& each) { return each.id == change.left->id; });
  if (change.joined) {
    rights.groups.push_back(*change.joined);
    rights.grants.append_range(FIRN_TRY(call.catalog().grants.Of(change.joined->id)));
  }
  return rights;
}

// Those who have something to lose.
Result<std::vector<Reader>> ReadersOf(const Call& call, const AccessChange& change) {
  std::vector<Reader> readers;
  for (const Account& account : FIRN_TRY(AccountsBehind(call, change.accounts))) {
    Rights before = FIRN_TRY(RightsOf(call, account));
    if (!change.left && std::ranges::none_of(before.grants, HasLimits)) continue;
    // Any other group that a token claims may allow reading.
    if (account.kind != Account::Kind::kUser)
      before.grants.push_back({.account_name = "a group that the token may claim"});
    Rights after = FIRN_TRY(Changed(call, before, change));
    readers.push_back({account.IsGroup() ? "a user of the issuer in " + account.name : account.name,
                       std::move(before), std::move(after)});
  }
  return readers;
}

// Every table, and for each wider grant one that is yet to be made there.
Result<std::vector<Probe>> ProbesFor(const Call& call, std::span<const Reader> readers) {
  authz::Resolver resolver(call.database(), call.catalog().tables, true);
  std::vector<Probe> probes;
  for (const catalog::BucketRecord& bucket : FIRN_TRY(call.catalog().buckets.List({}))) {
    for (const catalog::TableRecord& table :
         FIRN_TRY(call.catalog().tables.ListBucket(bucket.name)))
      probes.push_back({table.name.ToString(), FIRN_TRY(resolver.Of(table))});
  }
  std::vector<access::Target> targets;
  Properties masked_tags;
  for (const Reader& reader : readers) {
    for (const Rights* rights : {&reader.before, &reader.after}) {
      for (const Grant& grant : rights->grants) {
        for (const auto& [column, mask] : grant.limits.masks) masked_tags[column.tag];
        if (!std::ranges::contains(targets, grant.target)) targets.push_back(grant.target);
      }
    }
  }
  for (const access::Target& target : targets) {
    const std::optional<Subject> subject = FIRN_TRY(Subject::Of(call, target));
    if (!subject || subject->table || !subject->volume.empty()) continue;
    const std::string name = subject->Name();
    Probe probe{name.empty() ? "new tables" : "new tables under " + name,
                FIRN_TRY(resolver.Of(catalog::TableName{subject->space}))};
    if (target.scope == access::Target::Scope::kTag) probe.table.rules.tags[target.tag];
    probe.table.rules.columns.tags[0] = masked_tags;
    probes.push_back(std::move(probe));
  }
  return probes;
}

// Empty if the reader sees no more of the table than before.
std::string LiftOn(const Reader& reader, const Probe& probe) {
  constexpr access::Actions kReadsAndWrites = "firn:ReadRows PutTableData";
  const access::Action& reads = kReadsAndWrites.first();
  const access::Decision before = access::Authorize(reader.before, reads, probe.table);
  const bool was_denied = before.ground == access::Decision::Ground::kDenied;
  if (!was_denied && before.limits.empty()) return "";
  const access::Decision after = access::Authorize(reader.after, reads, probe.table);
  if (!after.allowed()) return "";
  if (was_denied) return fmt::format("{} reads {} with no Deny", reader.label, probe.label);
  if (after.limits.empty()) {
    const access::Action& writes = *kReadsAndWrites.items().back();
    const access::Decision as_writer = access::Authorize(reader.after, writes, probe.table);
    return fmt::format("{} reads {} with no limits, as {}", reader.label, probe.label,
                       as_writer.allowed() ? Explain(as_writer, writes) : Explain(after, reads));
  }
  const access::Limits lifted =
      LiftedLimits(before.limits, after.limits, probe.table.rules.columns);
  if (lifted.empty()) return "";
  return fmt::format("{} reads {} without these limits ({})", reader.label, probe.label,
                     LimitsText(authz::Spell(lifted, nullptr)));
}

}  // namespace

Result<JsonArray> CheckLifts(const Call& call, const AccessChange& change, bool lifts_limits) {
  const std::vector<Reader> readers = FIRN_TRY(ReadersOf(call, change));
  if (readers.empty()) return {};
  const std::vector<Probe> probes = FIRN_TRY(ProbesFor(call, readers));
  std::vector<std::string> lifts;
  for (const auto& [probe, reader] : std::views::cartesian_product(probes, readers)) {
    std::string lift = LiftOn(reader, probe);
    if (!lift.empty() && !std::ranges::contains(lifts, lift)) lifts.push_back(std::move(lift));
    if (lifts.size() == kMostNotices) break;
  }
  if (lifts.empty()) return {};
  if (!lifts_limits) {
    return Conflict("after this change, {}. If that is meant, pass --lift-limits",
                    fmt::to_string(fmt::join(lifts, "; ")));
  }
  call.authorizer.Note("lifted", ToJsonArray(lifts));
  return ToJsonArray(lifts);
}

std::string LimitsText(const authz::WrittenLimits& limits) {
  std::vector<std::string> parts;
  if (limits.rows) parts.push_back("rows: " + *limits.rows);
  if (!limits.columns.empty())
    parts.push_back(fmt::format("columns: {}", fmt::join(limits.columns, ", ")));
  if (!limits.masks.empty())
    parts.push_back(fmt::format("masks: {}", fmt::join(limits.masks, ", ")));
  return fmt::to_string(fmt::join(parts, "; "));
}

}  // namespace firn::api::own
