#pragma once

#include "base/routine.h"
#include "catalog/catalog.h"

namespace firn::sql {

// The code of the error with which a session that was ended from outside answers.
inline constexpr std::string_view kSessionEnded = "SessionEnded";

// What a session shows of itself.
struct Activity {
  std::string user;
  std::string protocol;
  std::string peer;
  std::string bucket;
  int64_t opened_ms = 0;
  std::string_view state = "idle";
  int64_t since_ms = 0;                // In that state.
  int64_t transaction_ms = kNever;     // When its transaction began.
  std::vector<std::string> table_ids;  // Those whose old files the transaction keeps.
};

// This server's lasting SQL sessions, of any protocol. Safe to share between threads.
class Sessions : public catalog::Feature {
 public:
  // A session's place in the list.
  class Entry {
   public:
    // Another thread calls `wake` once the session is to end.
    Entry(Sessions& all, Activity activity, std::function<void()> wake);
    ~Entry();

    int32_t number() const { return number_; }
    int32_t secret() const { return secret_; }
    void Update(const std::function<void(Activity&)>& change);
    // Says that the session has copies of a table's rows, until the result is dropped.
    [[nodiscard]] std::shared_ptr<void> HoldRowsOf(const std::string& table_id);
    Status CheckNotEnded() const;

    std::atomic<bool> is_cancelled = false;  // Its statement is.

   private:
    friend Sessions;

    bool HoldsRowsOf(const std::string& table_id) const;
    void End(const char* reason);

    Sessions& all_;
    const std::function<void()> wake_;
    int32_t number_ = 0;
    const int32_t secret_;
    Activity activity_;
    std::map<std::string, std::weak_ptr<void>> held_;
    std::atomic<const char*> end_reason_ = nullptr;
  };

  explicit Sessions(catalog::Catalog& catalog) : catalog_(catalog) {}

  // From now on, other servers' erasures end sessions too.
  void Start();

  catalog::FeatureStorage Storage() const override;
  Status ReportHealth(const catalog::ConditionOf& condition_of) const override;
  // Ends the sessions whose temporary tables, transactions or cursors may have the rows.
  Status AfterErasure(const catalog::TableRecord& table, tasks::JobControl& control) override;

  std::map<int32_t, Activity> List() const;
  size_t Count(std::string_view protocol) const;
  void Cancel(int32_t number, int32_t secret);
  Status End(int32_t number);

 private:
  void EndHoldersOf(const std::string& table_id);
  Result<int64_t> FollowOthersErasures();

  catalog::Catalog& catalog_;
  mutable std::mutex mutex_;
  std::condition_variable has_left_;
  std::map<int32_t, Entry*> entries_;
  std::map<std::string, int64_t> erasures_;  // By table, as far as they have been acted on.
  std::optional<Routine> follower_;
};

}  // namespace firn::sql
