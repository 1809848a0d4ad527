#pragma once

// The whole public API. docs/library.md is its guide.
#include "treadle/custom_op.h"
#include "treadle/engine.h"
#include "treadle/log.h"
#include "treadle/network.h"
#include "treadle/vision.h"
