#pragma once

#include "base/sealer.h"
#include "pgstream/comparison.h"
#include "pgstream/report.h"

namespace firn::pgstream {

// The streams that follow PostgreSQL databases, each as a task that does not end. Safe to share
// between threads. The arguments must outlive it.
class PostgresStreams : public catalog::Feature {
 public:
  PostgresStreams(catalog::Catalog& catalog, Budget& budget, const Sealer& sealer);

  // Checks the source, and makes the publication and the tables. It returns what the user should
  // know. `stream` gets its id.
  Result<std::vector<Message>> Add(Definition& stream, const Properties& connection,
                                   const Wanted& wanted);
  // After these two, it commits nothing more.
  Result<Definition> Pause(Definition stream);
  // Drops the slot and the publication. With `forgets_anyway` it need not reach the source, and
  // then returns what is left to do there.
  Result<std::vector<Message>> Remove(Definition stream, bool forgets_anyway, const Wanted& wanted);
  // Ends a pause, and copies the tables of `table_ids` again. With neither, it copies those that
  // have stopped.
  Result<Definition> Resume(Definition stream, std::span<const std::string> table_ids,
                            const access::Actor& actor);

  struct Verification {
    Lsn position = 0;
    std::vector<Comparison> tables;
  };
  // Of all its tables, or of those of `table_ids`.
  Result<Verification> Verify(const Definition& stream, std::span<const std::string> table_ids,
                              const Wanted& wanted);

  Result<std::vector<Definition>> List(std::string_view id = {}) const;
  Result<std::vector<Member>> MembersOf(const Definition& stream) const;

  catalog::FeatureStorage Storage() const override;
  Status Resume() override;
  Status ReportHealth(const catalog::ConditionOf& condition_of) const override;
  Status OnCommit(catalog::CheckedCommit& commit) override;
  Status OnNamespaceDrop(db::Session& session, const catalog::NamespaceName& name,
                         const std::string& id) override;
  Status OnRecovery(db::Session& session, bool was_stale) override;
  Status AfterErasure(const catalog::TableRecord& table, tasks::JobControl& control) override;

 private:
  Result<Setting> SettingOf(const Definition& stream, Wanted wanted) const;
  // Stores `next` in place of the stream with its id, and has the task start afresh.
  Status Replace(const Definition& next);
  Status MakeTables(const Setting& setting, Connection& source,
                    std::span<const SourceTable> tables);
  Result<tasks::Next> RunTask(const tasks::Task& task, tasks::JobControl& control);

  catalog::Catalog& catalog_;
  Budget& budget_;
  const Sealer& sealer_;
};

}  // namespace firn::pgstream
