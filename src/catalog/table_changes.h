#pragma once

#include "catalog/names.h"
#include "tasks/queue.h"

namespace firn::catalog {

// The kind of the task that asks the features which other tasks a table needs.
inline constexpr std::string_view kPlanTask = "plan";

// Makes a table's tasks due in the transaction that changes it.
class TableChanges {
 public:
  TableChanges(tasks::Queue& queue, const Clock& clock) : queue_(queue), clock_(clock) {}

  // Runs such a transaction. The other methods are part of it.
  Status Write(const db::Database::Work& work) const { return queue_.Write(work); }
  // The same as a Database::WriteFor, whose keys are the ids of the tables that change.
  Status WriteFor(const db::Keys& keys, const db::Database::Work& work) const {
    return queue_.WriteFor(keys, work);
  }

  // A commit, or something else that may give the table's tasks work.
  Status NoteChange(db::Session& session, std::string_view table_id) const {
    return queue_.NoteChange(session, table_id);
  }
  // A change of its state, name or settings, after which it may need other tasks.
  Status NoteSettings(db::Session& session, const std::string& table_id) const;
  // The same for each table in or below the namespace.
  Status NoteSettingsBelow(db::Session& session, const NamespaceName& space) const;
  // A new table that has no name yet.
  Status NoteStaged(db::Session& session, const std::string& table_id) const;
  // The table's folder may get a file that no commit will claim.
  Status NoteUpload(db::Session& session, const std::string& table_id) const;

 private:
  tasks::Queue& queue_;
  const Clock& clock_;
};

}  // namespace firn::catalog
