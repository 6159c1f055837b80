#include <tilewise/version.h>

namespace tilewise {

const char* version() { return TILEWISE_VERSION; }

}  // namespace tilewise
