#pragma once

#include "cli/session.h"
#include "mount/session.h"
#include "mount/volume_files.h"

namespace firn::cli {

std::string RenderVolume(const Json& volume);
std::string RenderVolumes(const Json& reply);
std::string RenderVolumeDeletion(const Json& volume);

struct MountRequest {
  std::string volume;  // Empty for the tables.
  mount::MountOptions mount;
  mount::VolumeOptions files;
  bool in_background = false;
  std::string log;  // In the background. Empty for the usual one.
};
Status Mount(const GlobalOptions& global, MountRequest request);

}  // namespace firn::cli
