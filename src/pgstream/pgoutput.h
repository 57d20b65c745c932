// The messages of logical replication with pgoutput, version 1. Nothing here touches a socket.
#pragma once

#include "pgstream/connection.h"

namespace firn::pgstream {

// What the source's walsender sends: a message of pgoutput's, or else a keepalive.
struct Frame {
  static Result<Frame> Read(std::string_view bytes);

  Lsn sent = 0;  // Of a keepalive: every transaction that commits before this has been sent.
  int64_t time_ms = 0;
  bool wants_reply = false;
  std::string_view message;
};

// Lets the source forget its log before `flushed`, and asks for a keepalive.
std::string StatusUpdate(Lsn received, Lsn flushed);

// These take a whole message, whose first byte is its kind.

struct Begin {
  static Result<Begin> Read(std::string_view message);

  Lsn commit = 0;
  int64_t time_ms = 0;
};

// Where the transaction's commit record ends.
Result<Lsn> ReadCommit(std::string_view message);
Result<std::vector<uint32_t>> ReadTruncate(std::string_view message);

// The columns of a table's later changes.
struct Relation {
  struct Column {
    std::string name;
    uint32_t type = 0;
    int32_t modifier = -1;
    bool is_identity = false;
  };

  static Result<Relation> Read(std::string_view message);

  uint32_t oid = 0;
  bool has_full_identity = false;
  std::vector<Column> columns;
};

struct Cell {
  enum class Kind : char { kNull = 'n', kUnchanged = 'u', kText = 't' };

  Kind kind = Kind::kNull;
  std::string_view text;
};

// An insert, an update or a delete. Its cells point into the message.
struct RowChange {
  static Result<uint32_t> TableOf(std::string_view message);
  // Reuses the vectors' memory.
  Status Read(std::string_view message);

  std::vector<Cell> before;  // Empty for an insert, and mostly for an update that keeps the key.
  std::vector<Cell> after;   // Empty for a delete.
};

}  // namespace firn::pgstream
