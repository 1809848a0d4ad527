#pragma once

// What most programs need. docs/reference/cpp.md describes it, and the headers for tools that it leaves out.
#include "treadle/custom_op.h"
#include "treadle/engine.h"
#include "treadle/log.h"
#include "treadle/memory.h"
#include "treadle/network.h"
#include "treadle/version.h"
#include "treadle/vision.h"
