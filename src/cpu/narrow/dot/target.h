#pragma once

// Switches instructions on for the functions between these two. Headers that other code shares must be included before.
#define TREADLE_PRAGMA(...) _Pragma(#__VA_ARGS__)
#ifdef __clang__
#define TREADLE_BEGIN_TARGET(features) \
  TREADLE_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define TREADLE_END_TARGET TREADLE_PRAGMA(clang attribute pop)
#else
#define TREADLE_BEGIN_TARGET(features) TREADLE_PRAGMA(GCC push_options) TREADLE_PRAGMA(GCC target(features))
#define TREADLE_END_TARGET TREADLE_PRAGMA(GCC pop_options)
#endif

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define TREADLE_UNROLLED TREADLE_PRAGMA(GCC unroll 8)
