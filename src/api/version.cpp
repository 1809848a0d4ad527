#include "treadle/version.h"

const char* treadle::version() { return TREADLE_VERSION; }
