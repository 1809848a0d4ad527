#pragma once

namespace treadle {

// Of the library that is loaded, as MAJOR.MINOR.PATCH.
const char* version();

}  // namespace treadle
