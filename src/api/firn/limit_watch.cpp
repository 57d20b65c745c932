#include "api/firn/limit_watch.h"

namespace firn::api::own {
namespace {

constexpr size_t kMostNotices = 10;

// For a grant on many tables: one of them, with a column that it masks.
Result<access::Resource> Example(catalog::Viewpoint& view, const access::Grant& grant,
                                 const Subject& subject) {
  if (subject.table) return view.Resolve(*subject.table);
  access::Resource table = FIRN_TRY(view.Resolve(catalog::TableName{subject.space}));
  table.rules.tags[grant.target.tag];
  for (const auto& [choice, mask] : grant.limits.masks) table.rules.columns.tags[0][choice.tag];
  return table;
}

}  // namespace

Result<LimitWatch> LimitWatch::Start(const Call& call, std::span<const access::Account> accounts) {
  LimitWatch watch(call);
  for (const access::Account& account : accounts) {
    watch.accounts_.push_back(account);
    watch.accounts_.append_range(FIRN_TRY(call.catalog().directory.MembersOf(account)));
  }
  for (const access::Account& account : watch.accounts_) {
    for (const access::Grant& grant : FIRN_TRY(RightsOf(call, account)).grants) {
      if (grant.limits.empty()) continue;
      const std::optional<Subject> subject = FIRN_TRY(Subject::Of(call, grant.target));
      if (!subject) continue;
      Held held{account, grant, *subject};
      if (!FIRN_TRY(watch.WhyLifted(held))) watch.held_.push_back(std::move(held));
    }
  }
  return watch;
}

Status LimitWatch::Add(const access::Grant& grant) {
  const std::optional<Subject> subject = FIRN_TRY(Subject::Of(*call_, grant.target));
  if (grant.limits.empty() || !subject) return {};
  for (const access::Account& account : accounts_) held_.push_back({account, grant, *subject});
  return {};
}

Result<std::optional<std::string>> LimitWatch::WhyLifted(const Held& held) const {
  catalog::Viewpoint view(call_->catalog(), FIRN_TRY(RightsOf(*call_, held.account)));
  const access::Resource table = FIRN_TRY(Example(view, held.grant, held.subject));
  for (const access::Actions action :
       {access::Actions("PutTableData"), access::Actions("GetTableData")}) {
    const access::Decision decision = access::Authorize(view.rights(), action.first(), table);
    if (decision.allowed()) return access::Explain(decision, action.first());
  }
  return std::nullopt;
}

JsonArray LimitWatch::Notices() const {
  JsonArray notices;
  for (const Held& held : held_) {
    const std::optional<std::string> why = WhyLifted(held).value_or(std::nullopt);
    if (!why) continue;
    const std::string name = held.subject.Name();
    const Json notice(fmt::format("{} reads {} with no limits, as {}", held.account.name,
                                  name.empty() ? "every table" : name, *why));
    if (!std::ranges::contains(notices, notice)) notices.push_back(notice);
    if (notices.size() == kMostNotices) break;
  }
  return notices;
}

}  // namespace firn::api::own
