#include "base/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

namespace firn {
namespace {

constexpr int kCannotRun = 127;

std::vector<char*> Pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& each) { return each.data(); });
  return pointers;
}

}  // namespace

Result<int> RunChild(ChildCommand command, const std::function<Status()>& check) {
  const File log = FIRN_TRY(File::Open(command.log, O_WRONLY | O_CREAT | O_TRUNC, 0600));
  const File nothing = FIRN_TRY(File::Open("/dev/null", O_RDONLY));
  const std::vector<char*> arguments = Pointers(command.arguments);
  const std::vector<char*> environment = Pointers(command.environment);
  sigset_t none;
  sigemptyset(&none);
  // posix_spawn cannot tie the child's life to this process.
  const pid_t child = fork();
  if (child < 0) return Unavailable("cannot start {}: {}", arguments[0], ErrnoText());
  if (child == 0) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    pthread_sigmask(SIG_SETMASK, &none, nullptr);
    dup2(nothing.fd(), STDIN_FILENO);
    dup2(log.fd(), STDOUT_FILENO);
    dup2(log.fd(), STDERR_FILENO);
    if (chdir(command.folder.c_str()) == 0)
      execve(arguments[0], arguments.data(), environment.data());
    _exit(kCannotRun);
  }
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (const Status wanted = check(); !wanted) {
      kill(-child, SIGKILL);
      kill(child, SIGKILL);  // It may not have its own group yet.
      waitpid(child, &status, 0);
      return Failure(wanted.error());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace firn
