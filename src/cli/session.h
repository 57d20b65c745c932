#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "client/client.h"
#include "server/server.h"

namespace firn::cli {

// What every command takes.
struct GlobalOptions {
  std::string data = "./firn-data";
  bool data_is_explicit = false;  // Given as a flag, which then wins over FIRN_URL.
  std::string bucket = "default";
  bool bucket_is_explicit = false;
  bool json = false;
  // For a server that a command runs itself.
  server::Options own_server{
      .listen = "127.0.0.1:0", .query_timeout_ms = kNever, .for_one_command = true};
};

// The keys in FIRN_ACCESS_KEY and FIRN_SECRET_KEY, if they are set.
Result<std::optional<access::KeyPair>> KeysFromEnvironment();
server::DataFolder FolderOf(const GlobalOptions& options);

using Renderer = std::function<std::string(const Json&)>;

// A command's way to the server: FIRN_URL, else the server on the data folder, else one of its own.
class Session {
 public:
  enum class IfNoData { kFail, kCreate };
  static Result<Session> Open(const GlobalOptions& options, IfNoData if_no_data = IfNoData::kFail);

  client::Client& client() { return *client_; }
  bool has_own_server() const { return server_ != nullptr; }
  // Prints a result to stdout: as it is with --json, else as `render` writes it.
  void Show(const Json& result, const Renderer& render) const;
  // Shows the server's reply, or else returns its error.
  Status ShowReply(const Result<Json>& reply, const Renderer& render) const;

 private:
  bool json_ = false;
  std::unique_ptr<server::Server> server_;
  std::unique_ptr<client::Client> client_;
};

}  // namespace firn::cli
