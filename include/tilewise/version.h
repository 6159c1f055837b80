#pragma once

namespace tilewise {

/// The release of the library, as "major.minor.patch".
const char* version();

}  // namespace tilewise
