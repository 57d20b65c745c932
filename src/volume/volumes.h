#pragma once

namespace firn::volume {

class Volumes {};

}  // namespace firn::volume
