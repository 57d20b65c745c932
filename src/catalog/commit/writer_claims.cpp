#include "catalog/commit/writer_claims.h"

#include <algorithm>

#include "base/metrics.h"
#include "catalog/attributes.h"

namespace firn::catalog {
namespace {

// By default, Java and PyIceberg pause for less than a second before each of their four retries.
constexpr int64_t kComeBackMs = 2 * kSecondMs;
// For a retry, which first validates each snapshot that the stream has made meanwhile.
constexpr int64_t kRetryMs = 10 * kSecondMs;
// From Spark's load until it has planned its scan.
constexpr int64_t kPlanningMs = 5 * kSecondMs;
// A statement may plan a plain scan just before the one that finds the rows to change.
constexpr int64_t kNextScanMs = 300;
constexpr int64_t kClaimPollMs = 5;
// A wasted wait counts for so many times its length.
constexpr int64_t kWasteFactor = 4;

const metrics::Counter kYields(
    "firn_stream_yields_total",
    "Batches of streams that have waited for another engine, by whether that committed in time.",
    {{{"outcome", "committed"}}, {{"outcome", "lapsed"}}});

}  // namespace

Result<WriterClaims::Claim> WriterClaims::ClaimOf(Writer writer) const {
  const auto row =
      FIRN_TRY(context_.database.QueryOne("SELECT reason, base, since_ms, until_ms FROM "
                                          "writer_claims WHERE table_id = ? AND client = ?",
                                          {writer.table_id, writer.client}));
  if (!row) return Claim();
  return Claim{static_cast<Reason>(row->Int(0)), row->Text(1), row->Int(2), row->Int(3)};
}

Result<std::vector<WriterClaims::Claim>> WriterClaims::ClaimsOn(const std::string& table_id) const {
  std::vector<Claim> claims;
  for (const db::Row& row :
       FIRN_TRY(context_.database.Query("SELECT reason, since_ms, until_ms FROM writer_claims "
                                        "WHERE table_id = ? AND until_ms > ?",
                                        {table_id, context_.clock.NowMs()})))
    claims.push_back({static_cast<Reason>(row.Int(0)), "", row.Int(1), row.Int(2)});
  return claims;
}

Result<int64_t> WriterClaims::LongestWait(const std::string& table_id) const {
  const TableRecord record = FIRN_TRY(tables_.FindById(table_id));
  const TablePtr table = FIRN_TRY(tables_.Load(record));
  return FIRN_TRY(SettingsOf(context_.database, record, table->metadata.properties)).yield_ms;
}

Status WriterClaims::Renew(Writer writer, const Claim& claim, Reason reason, int64_t term_ms) {
  const int64_t now_ms = context_.clock.NowMs();
  const int64_t until_ms = After(now_ms, std::min(term_ms, FIRN_TRY(LongestWait(writer.table_id))));
  return context_.database.WriteFor({writer.table_id}, [&](db::Session& session) -> Status {
    FIRN_TRY(session.Send(
        "DELETE FROM writer_claims WHERE table_id = ? AND (client = ? OR until_ms < ?)",
        {writer.table_id, writer.client, now_ms - kHourMs}));
    return session.Send("INSERT INTO writer_claims VALUES (?, ?, ?, ?, ?, ?)",
                        {writer.table_id, writer.client, static_cast<int64_t>(reason), claim.base,
                         claim.until_ms > now_ms ? claim.since_ms : now_ms, until_ms});
  });
}

Status WriterClaims::NoteConflict(Writer writer, std::string_view base) {
  Claim claim = FIRN_TRY(ClaimOf(writer));
  const int64_t left_ms = claim.until_ms - context_.clock.NowMs();
  if (std::exchange(claim.base, base) == base && left_ms > -kMinuteMs) return {};
  // Several processes may be one client, and one's conflict must not cut another's work short.
  return Renew(writer, claim, Reason::kBeaten, std::max(kComeBackMs, left_ms));
}

Status WriterClaims::NoteCommit(Writer writer) {
  if (FIRN_TRY(ClaimOf(writer)).until_ms == 0) return {};
  FIRN_TRY(context_.database.ExecuteFor(
      {writer.table_id}, "DELETE FROM writer_claims WHERE table_id = ? AND client = ?",
      {writer.table_id, writer.client}));
  return {};
}

Result<bool> WriterClaims::NoteLoad(Writer writer, bool validates_unseen) {
  const Claim claim = FIRN_TRY(ClaimOf(writer));
  const bool has_lapsed = claim.until_ms <= context_.clock.NowMs();
  if (!has_lapsed && claim.reason == Reason::kBeaten) {
    FIRN_TRY(Renew(writer, claim, Reason::kAtWork, kRetryMs));
  } else if (validates_unseen && (has_lapsed || claim.reason == Reason::kLoaded)) {
    FIRN_TRY(Renew(writer, claim, Reason::kLoaded, kPlanningMs));
    return has_lapsed;
  }
  return false;
}

Status WriterClaims::NoteReport(Writer writer, bool changes_rows) {
  const Claim claim = FIRN_TRY(ClaimOf(writer));
  if (changes_rows) return Renew(writer, claim, Reason::kAtWork, kHourMs);
  if (claim.reason != Reason::kLoaded || claim.until_ms <= context_.clock.NowMs()) return {};
  return Renew(writer, claim, Reason::kLoaded, kNextScanMs);
}

Result<bool> WriterClaims::IsClaimed(const std::string& table_id) const {
  return !FIRN_TRY(ClaimsOn(table_id)).empty();
}

int64_t WriterClaims::CountWaste(const std::string& table_id, int64_t waited_ms) {
  const int64_t now_ms = context_.clock.ElapsedMs();
  const int64_t start_ms = now_ms - waited_ms;
  const std::scoped_lock lock(mutex_);
  int64_t& ends_ms = waste_ends_ms_[table_id];
  ends_ms = std::max(ends_ms, start_ms) + (kWasteFactor * waited_ms);
  const int64_t waste_ms = (ends_ms - now_ms) / kWasteFactor;
  std::erase_if(waste_ends_ms_, [&](const auto& each) { return each.second <= start_ms; });
  return waste_ms;
}

Status WriterClaims::Yield(const std::string& table_id, const std::function<Status()>& check) {
  std::vector<Claim> claims = FIRN_TRY(ClaimsOn(table_id));
  if (claims.empty()) return {};
  const Clock& clock = context_.clock;
  const int64_t start_ms = clock.ElapsedMs();
  const int64_t longest_ms = FIRN_TRY(LongestWait(table_id));
  const int64_t allowed_ms = longest_ms - CountWaste(table_id, 0);
  // Later claims are for the next batch, or a writer that commits in a loop would starve this one.
  const int64_t newest_ms = std::ranges::max(claims, {}, &Claim::since_ms).since_ms;
  const auto is_over = [&](const Claim& claim) {
    // A load may be a reader's, so loads leave half of the allowance to known writers.
    const int64_t reserved_ms = claim.reason == Reason::kLoaded ? longest_ms / 2 : 0;
    return clock.ElapsedMs() - start_ms + kClaimPollMs > allowed_ms - reserved_ms;
  };
  if (std::ranges::all_of(claims, is_over)) return {};
  int64_t until_ms = 0;
  while (!std::ranges::all_of(claims, is_over)) {
    until_ms = std::ranges::max(claims, {}, &Claim::until_ms).until_ms;
    FIRN_TRY(check());
    clock.Sleep(kClaimPollMs);
    claims = FIRN_TRY(ClaimsOn(table_id));
    std::erase_if(claims, [&](const Claim& each) { return each.since_ms > newest_ms; });
  }
  // Only a commit ends a claim before its time.
  const bool has_committed = claims.empty() && clock.NowMs() < until_ms;
  kYields.Add({{"outcome", has_committed ? "committed" : "lapsed"}});
  if (!has_committed) CountWaste(table_id, clock.ElapsedMs() - start_ms);
  return {};
}

}  // namespace firn::catalog
