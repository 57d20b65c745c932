#include "api/firn/grant_limits.h"

#include "access/lifted_limits.h"
#include "api/firn/limit_watch.h"
#include "authz/column_review.h"

namespace firn::api::own {
namespace {

using access::Grant;
using access::Level;
using access::Limits;

Result<authz::WrittenLimits> WrittenIn(const Json& options) {
  authz::WrittenLimits written;
  written.rows = FIRN_TRY(GetOptional<std::string>(options, "rows"));
  written.columns = FIRN_TRY(GetOptionalList(options, "columns", As<std::string>));
  written.masks = FIRN_TRY(GetOptionalList(options, "masks", As<std::string>));
  if (Find(options, "columns") != nullptr && written.columns.empty())
    return Invalid("name at least one column, or leave the columns out for all");
  return written;
}

// Null for a grant on many tables.
Result<catalog::TablePtr> TableToLimit(const Call& call, const Subject& subject, Level level) {
  if (level > Level::kRead)
    return Invalid("limits on rows and columns are for read, since a writer has the files");
  if (!subject.volume.empty())
    return Invalid("limits on rows and columns are for tables, not volumes");
  catalog::TablePtr table = FIRN_TRY(subject.Load(call));
  if ((subject.table && !table) || subject.target.scope == access::Target::Scope::kAudit) {
    return Invalid(
        "limits are for tables that have columns; a view's reader is held to those of its tables");
  }
  return table;
}

void AddEarlierColumns(const Limits& earlier, Limits& limits) {
  if (limits.columns.empty()) limits.columns = earlier.columns;
  auto masks = earlier.masks;
  std::erase_if(masks, [&](const auto& old) {
    return std::ranges::any_of(limits.masks,
                               [&](const auto& mask) { return mask.first.PicksSame(old.first); });
  });
  limits.masks.insert_range(limits.masks.begin(), masks);
}

// firn cannot tell whether one condition on rows implies another, so any change counts.
bool Loosens(const Grant& earlier, const Limits& limits) {
  if (!earlier.limits.rows.empty() && limits.rows != earlier.limits.rows) return true;
  Grant later = earlier;
  later.limits = limits;
  return !access::LiftedLimits(std::array{&earlier}, std::array{&std::as_const(later)}, {}).empty();
}

}  // namespace

Result<Limits> LimitsOf(const Call& call, const Json& options, const Subject& subject,
                        const Grant& grant, const Grant* earlier) {
  authz::WrittenLimits written = FIRN_TRY(WrittenIn(options));
  const bool lifts = FIRN_TRY(GetOr(options, "lift_limits", false));
  const bool is_plain = !written.rows && written.columns.empty() && written.masks.empty();
  if (is_plain && grant.level == Level::kLimit)
    return Invalid("say what to limit, with --rows, --columns or --mask");
  if (is_plain && earlier == nullptr) return {};
  const catalog::TablePtr table = FIRN_TRY(TableToLimit(call, subject, grant.level));
  const iceberg::Schema* schema = table ? &table->metadata.CurrentSchema() : nullptr;

  const Limits old = earlier == nullptr ? Limits() : earlier->limits;
  // To repeat a grant without any limits can only be meant to lift them.
  const bool adds = !lifts && !FIRN_TRY(GetOr(options, "replace", false)) &&
                    (!is_plain || earlier->level != grant.level);
  // A condition that is repeated goes on testing the same columns, whatever they are called today.
  const bool repeats_rows = !lifts && !old.rows.empty() && written.rows == old.rows &&
                            authz::RowFilterOf(old, *schema, "");
  const bool keeps_rows = repeats_rows || (adds && !written.rows);
  if (keeps_rows) written.rows.reset();
  Limits limits = FIRN_TRY(authz::BindLimits(written, schema));
  if (keeps_rows) {
    limits.rows = old.rows;
    limits.rows_schema = old.rows_schema;
  }
  if (adds) AddEarlierColumns(old, limits);
  if (old.MasksByTag()) {
    limits.generation = old.generation;
  } else if (limits.MasksByTag()) {
    limits.generation = FIRN_TRY(authz::GenerationOfNewGrant(call.database()));
  }
  if (lifts || earlier == nullptr || !Loosens(*earlier, limits)) return limits;
  return Conflict(
      "this would lift or change limits that {} has there ({}). To have only the limits that you "
      "give, pass --lift-limits",
      grant.account_name, LimitsText(authz::Spell(old, schema)));
}

}  // namespace firn::api::own
